"""Keeps two commands from writing to one folder."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from benchmark.errors import InputError


def refuse_occupied(folder: Path, kind: str) -> None:
    """A folder that is not ours must be new or empty."""
    if folder.is_file() or any(not entry.name.startswith(".") for entry in folder.glob("*")):
        raise InputError(f"{folder} is not a {kind} and is not an empty folder; give another --out.")


def refuse_fleeting(folder: Path) -> None:
    if "working_dir_files" in folder.resolve().parts:
        raise InputError(
            f"{folder} is in a Ray job's working directory, which Ray deletes when the job ends; "
            "give --out an absolute path that lasts."
        )


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder, and tidy it if all goes well."""
    refuse_fleeting(folder)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another run is writing to {folder}; wait for it, or give another --out.") from None
    with lock:
        yield
        for partial in folder.rglob(".*.partial"):  # left by a writer that was killed
            partial.unlink(missing_ok=True)
        for each in sorted(folder.glob("checkpoints/**"), reverse=True):
            with contextlib.suppress(OSError):  # only the empty ones go
                each.rmdir()
