"""Find a published file on this machine, or download it once. No copy is used unless its checksum matches."""

import gzip
import hashlib
import json
import logging
import os
import shutil
import tarfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import platformdirs

from benchmark.errors import InputError

LOCK_SECONDS = 1800.0
"""How long to wait for another process that is downloading the same file."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RemoteFile:
    """A file's place under a data folder, its addresses in order of preference, and its checksum."""

    path: str
    urls: tuple[str, ...]
    checksum: str
    """SHA-256, or MD5 where its makers published nothing else. For JSON that has none, a key that it must hold."""
    gzipped: bool = False
    """Whether the checksum is of the decompressed bytes: copies differ in their gzip headers."""
    archive: "Archive | None" = None
    """What holds it, under the same path, if it has no address of its own."""


@dataclass(frozen=True, eq=False)
class Archive:
    """A tar file, and the checksums of the members that are wanted from it."""

    file: RemoteFile
    members: Mapping[str, str]

    def __getitem__(self, path: str) -> RemoteFile:
        return RemoteFile(path, (), self.members[path], archive=self)


def data_folders() -> tuple[Path, ...]:
    """The folders of BENCHMARK_DATA. They are only ever read."""
    entries = os.environ.get("BENCHMARK_DATA", "").split(os.pathsep)
    return tuple(Path(entry).expanduser() for entry in entries if entry)


def cache_folder() -> Path:
    """Where downloads go: BENCHMARK_CACHE, or else the platform's cache folder for this user."""
    if override := os.environ.get("BENCHMARK_CACHE"):
        return Path(override).expanduser()
    return platformdirs.user_cache_path("depthbench")


def places(*paths: str) -> list[Path]:
    """List where these files are looked for, in order. The cache comes last."""
    return [folder / path for folder in (*data_folders(), cache_folder()) for path in paths]


def is_offline() -> bool:
    return os.environ.get("BENCHMARK_OFFLINE", "").strip().lower() not in ("", "0", "false", "no")


def locate(file: RemoteFile) -> Path | None:
    """The first intact copy in the data folders or the cache."""
    return next((path for path in places(file.path) if _intact(path, file)), None)


def copies(file: RemoteFile) -> list[Path]:
    """All files in its place or its archive's, intact or not."""
    paths = [file.path, *([file.archive.file.path] if file.archive else [])]
    return [place for place in places(*paths) if os.path.isfile(place)]  # noqa: PTH113


def fetch(file: RemoteFile) -> Path:
    """An intact copy, downloaded or unpacked to the cache if there is none."""
    if found := locate(file):
        return found
    source = file.archive.file if file.archive else file
    archive = locate(source) if file.archive else None
    causes = [f"{copy} is cut off, damaged or unreadable" for copy in copies(file) if copy != archive]
    if is_offline() and not archive:
        causes.append("BENCHMARK_OFFLINE forbids downloads")
    else:
        for cause in causes:
            logger.warning("%s; getting the published file.", cause)
        causes += _obtain(file, source, archive)
        if found := locate(file):
            return found
    remedy = "Save" if is_offline() else "Repeat the command, which continues a broken download, or save"
    raise InputError(
        f"Cannot get {file.path} ({'; '.join(causes)}). {remedy} {source.urls[0]} as "
        f"{cache_folder() / source.path}, or as {source.path} in a folder of BENCHMARK_DATA."
    )


def _intact(path: Path, file: RemoteFile) -> bool:
    try:
        if file.path.endswith(".json"):
            return file.checksum in dict(json.loads(path.read_bytes()))
        with gzip.open(path) if file.gzipped else path.open("rb") as stream:
            digest = hashlib.file_digest(stream, "md5" if len(file.checksum) == 32 else "sha256")
    except (OSError, EOFError, zlib.error, ValueError, TypeError):
        return False
    return digest.hexdigest() == file.checksum


def _obtain(file: RemoteFile, source: RemoteFile, archive: Path | None) -> list[str]:
    """Put the file in the cache, under a lock. Returns why any attempts failed."""
    import filelock

    from benchmark.data.transfer import download

    destination = cache_folder() / source.path
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{destination}.lock", timeout=LOCK_SECONDS):
            if _intact(cache_folder() / file.path, file):  # another process has just got it
                return []
            failures = [] if archive else download(source.urls, destination, partial(_intact, file=source))
            if failures:
                return failures
            if file.archive:
                _unpack(file.archive, archive or destination)
                if archive is None:
                    destination.unlink()
    except filelock.Timeout:
        return ["another process has been downloading it for too long"]
    except OSError as error:
        return [f"cannot write to {destination.parent}: {error.strerror}; BENCHMARK_CACHE moves it"]
    return [f"{source.path} does not hold it"] if file.archive else []


def _unpack(archive: Archive, path: Path) -> None:
    """Only plain files with the expected names, each put in place whole."""
    with tarfile.open(path, "r|*") as members:
        for member in members:
            if member.name in archive.members and member.isfile() and (stream := members.extractfile(member)):
                unfinished = cache_folder() / f"{member.name}.part"
                unfinished.parent.mkdir(parents=True, exist_ok=True)
                with unfinished.open("wb") as out:
                    shutil.copyfileobj(stream, out)
                unfinished.replace(cache_folder() / member.name)
