"""Users' names as file names."""

import hashlib

_MOST_BYTES = 255  # of a name, on the usual file systems


def folder_name(name: str, suffix: str = "") -> str:
    """One path component that stays inside its parent. Distinct names stay distinct."""
    escaped = "".join(
        c if c.isalnum() or c in "-_" else "".join(f"%{b:02X}" for b in c.encode()) for c in name
    )
    if len((escaped + suffix).encode()) > _MOST_BYTES:
        escaped = f"{escaped[:40]}~{hashlib.sha256(escaped.encode()).hexdigest()[:16]}"
    return escaped + suffix
