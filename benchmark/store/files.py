"""Atomic writes and safe file names."""

import os
from pathlib import Path
from urllib.parse import quote


def write_atomically(path: Path, content: bytes | str) -> None:
    """Readers see the old file or the new one, whenever the writer dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as stream:
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def folder_name(name: str) -> str:
    """A name as one path component that stays inside its parent. Letters and digits are kept."""
    safe = "".join(c if c.isalnum() or c in "-_ " else quote(c, safe="") for c in name)
    return "%2E" + safe[1:] if safe.startswith(".") else safe
