"""Find a published file on this machine, or download it once. No copy is used unless its checksum matches."""

from __future__ import annotations

import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from benchmark.errors import InputError

TIMEOUT_SECONDS = 30.0
"""How long a server may stay silent."""

LOCK_SECONDS = 1800.0
"""How long to wait for another process that is downloading the same file."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RemoteFile:
    """A file's place under a data folder, its addresses in order of preference, and its SHA-256."""

    path: str
    urls: tuple[str, ...]
    sha256: str


def data_folders() -> tuple[Path, ...]:
    """The folders of BENCHMARK_DATA. They are only ever read."""
    entries = os.environ.get("BENCHMARK_DATA", "").split(os.pathsep)
    return tuple(Path(entry).expanduser() for entry in entries if entry)


def cache_folder() -> Path:
    """Where downloads go: BENCHMARK_CACHE, or else the platform's cache folder for this user."""
    if override := os.environ.get("BENCHMARK_CACHE"):
        return Path(override).expanduser()
    import pooch

    return Path(pooch.os_cache("depthbench"))


def is_offline() -> bool:
    return os.environ.get("BENCHMARK_OFFLINE", "").strip().lower() not in ("", "0", "false", "no")


def locate(file: RemoteFile) -> Path | None:
    """The first intact copy in the data folders or the cache."""
    for folder in data_folders():
        if _intact(folder / file.path, file):
            return folder / file.path
    cached = cache_folder() / file.path
    return cached if _intact(cached, file) else None


def fetch(file: RemoteFile) -> Path:
    """An intact copy, downloaded to the cache if there is none."""
    if found := locate(file):
        return found
    destination = cache_folder() / file.path
    copies = [*(folder / file.path for folder in data_folders()), destination]
    causes = [f"{copy} is unreadable or has the wrong checksum" for copy in copies if os.path.isfile(copy)]  # noqa: PTH113
    if is_offline():
        causes.append("BENCHMARK_OFFLINE forbids downloads")
    else:
        for cause in causes:
            logger.warning("%s; downloading the published file.", cause)
        failures = _download(file, destination)
        if failures is None:
            return destination
        causes += failures
    raise InputError(
        f"Cannot get {file.path} ({'; '.join(causes)}). Save {file.urls[0]} as {destination}, "
        f"or as {file.path} in a folder of BENCHMARK_DATA."
    )


def _intact(path: Path, file: RemoteFile) -> bool:
    try:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest() == file.sha256
    except OSError:
        return False


def _download(file: RemoteFile, destination: Path) -> list[str] | None:
    """Try each address under a lock. Returns None on success, or else why each attempt failed."""
    import filelock
    import pooch

    failures = []
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{destination}.lock", timeout=LOCK_SECONDS):
            for url in file.urls:
                try:
                    # pooch keeps a copy that another process has just finished; otherwise it writes a
                    # temporary file beside the destination, checks it and renames it.
                    pooch.retrieve(
                        url,
                        known_hash=f"sha256:{file.sha256}",
                        fname=destination.name,
                        path=destination.parent,
                        downloader=pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS),
                    )
                except (OSError, ValueError) as error:
                    failures.append(f"{urlsplit(url).netloc}: {_cause(error)}")
                else:
                    return None
    except filelock.Timeout:
        failures.append("another process has been downloading it for too long")
    except OSError as error:
        failures.append(f"cannot write to {destination.parent}: {error.strerror}; BENCHMARK_CACHE moves it")
    return failures


def _cause(error: Exception) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"status {response.status_code}"
    if not isinstance(error, OSError):
        return "wrong checksum"
    return error.strerror or ("timed out" if "timed out" in str(error) else "the connection failed")
