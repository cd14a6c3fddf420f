"""Users' names as file names."""


def folder_name(name: str) -> str:
    """One path component that stays inside its parent. Distinct names stay distinct."""
    return "".join(c if c.isalnum() or c in "-_" else "".join(f"%{b:02X}" for b in c.encode()) for c in name)
