"""Download a file from the first of its addresses that gives an intact copy.

`pooch.retrieve` cannot continue a broken transfer, check a gzipped file's content or wait as a server asks.
"""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Sequence
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

import requests
from tqdm import tqdm
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

TIMEOUT_SECONDS = 30.0
"""How long a server may stay silent."""

PAUSES = (1.0, 2.0, 4.0)
"""The seconds before each further try of an address that is busy, does not answer or breaks off."""
LONGEST_PAUSE = 60.0
"""A server that asks for more patience than this is given up."""

_BUSY = (429, 500, 502, 503, 504)
_CHUNK_BYTES = 1 << 16
_LOG_SECONDS = 10.0  # between reports of progress, where there is no terminal

logger = logging.getLogger(__name__)


def download(urls: Sequence[str], destination: Path, is_intact: Callable[[Path], bool]) -> list[str]:
    """Say why each address failed, or nothing on success. A broken transfer's bytes are kept for the next try."""
    partial, failures = destination.with_name(f"{destination.name}.part"), []
    for url in urls:
        for _ in range(2 if partial.exists() else 1):  # kept bytes may be to blame for a wrong checksum
            if cause := _persevere(url, partial):
                break
            if is_intact(partial):
                partial.replace(destination)
                return []
            partial.unlink()
        failures.append(f"{urlsplit(url).netloc}: {cause or 'wrong checksum'}")
    return failures


def _persevere(url: str, partial: Path) -> str:
    """Complete the file, or say why that failed. A try that gets further than any before it does not count."""
    pauses, furthest = iter(PAUSES), 0
    while True:
        try:
            _complete(url, partial)
        except (requests.RequestException, ValueError) as error:  # the latter for a malformed header
            cause, asked = _trouble(error)
        else:
            return ""
        size = partial.stat().st_size
        if size > furthest:
            pauses, furthest = iter(PAUSES), size
        elif not size:
            partial.unlink()
        pause = next(pauses, None)
        if asked is None or pause is None:
            return cause
        logger.warning("%s: %s; trying again in %.0f s.", urlsplit(url).netloc, cause, max(pause, asked))
        time.sleep(max(pause, asked))


def _trouble(error: Exception) -> tuple[str, float | None]:
    """Say what went wrong, and for how many seconds the server asks us to wait. None if waiting is no use."""
    if not isinstance(error, requests.HTTPError) or error.response is None:
        return "timed out" if "timed out" in str(error) else "the connection failed", 0.0
    cause, asked = f"status {error.response.status_code}", 0.0
    with contextlib.suppress(InvalidHeader):
        asked = Retry().parse_retry_after(error.response.headers.get("Retry-After", "0"))
    if asked > LONGEST_PAUSE:
        return f"{cause}, with a wait of {asked / 60:.0f} minutes", None
    return cause, asked if error.response.status_code in _BUSY else None


def _complete(url: str, partial: Path) -> None:
    """Append what the file lacks."""
    pause = 0.1 if sys.stderr.isatty() else _LOG_SECONDS
    bar = tqdm(desc=partial.stem, unit="B", unit_scale=True, delay=pause, mininterval=pause)
    with bar, partial.open("ab") as out:
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={out.tell()}-"} if out.tell() else {})
        with requests.get(url, headers=headers, timeout=TIMEOUT_SECONDS, stream=True) as response:
            if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # it lacks nothing
                return
            response.raise_for_status()
            bar.total = int(response.headers.get("Content-Length", 0))
            if response.status_code == HTTPStatus.OK:  # it sends the whole file
                out.truncate(0)
            for chunk in response.iter_content(_CHUNK_BYTES):
                bar.update(out.write(chunk))
