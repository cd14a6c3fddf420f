"""Download a file from the first of its addresses that gives an intact copy.

`pooch.retrieve` cannot continue a broken transfer, check a gzipped file's content or wait as a server asks.
"""

import sys
from collections.abc import Callable, Sequence
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter, Retry
from tqdm import tqdm

TIMEOUT_SECONDS = 30.0
"""How long a server may stay silent."""

RETRY = Retry(3, backoff_factor=1, status_forcelist=(429, 500, 502, 503, 504), raise_on_status=False)
"""For an address that does not answer or is busy. It also obeys `Retry-After`."""

_CHUNK_BYTES = 1 << 16
_LOG_SECONDS = 10.0  # between reports of progress, where there is no terminal


def download(urls: Sequence[str], destination: Path, is_intact: Callable[[Path], bool]) -> list[str]:
    """Why each address failed, or nothing on success. Bytes from a broken transfer are kept for the next try."""
    partial, failures = destination.with_name(f"{destination.name}.part"), []
    for url in urls:
        try:
            for _ in range(2 if partial.exists() else 1):  # kept bytes may be to blame for a wrong checksum
                _complete(url, partial)
                if is_intact(partial):
                    partial.replace(destination)
                    return []
                partial.unlink()
            cause = "wrong checksum"
        except (requests.RequestException, ValueError) as error:  # the latter for a malformed header
            cause = "timed out" if "timed out" in str(error) else "the connection failed"
            if (response := getattr(error, "response", None)) is not None and response.status_code:
                cause = f"status {response.status_code}"
            if partial.stat().st_size == 0:
                partial.unlink()
        failures.append(f"{urlsplit(url).netloc}: {cause}")
    return failures


def _complete(url: str, partial: Path) -> None:
    """Append what the file lacks."""
    pause = 0.1 if sys.stderr.isatty() else _LOG_SECONDS
    bar = tqdm(desc=partial.stem, unit="B", unit_scale=True, delay=pause, mininterval=pause)
    with bar, partial.open("ab") as out, requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=RETRY))
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={out.tell()}-"} if out.tell() else {})
        with session.get(url, headers=headers, timeout=TIMEOUT_SECONDS, stream=True) as response:
            if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # it lacks nothing
                return
            response.raise_for_status()
            bar.total = int(response.headers.get("Content-Length", 0))
            if response.status_code == HTTPStatus.OK:  # it sends the whole file
                out.truncate(0)
            for chunk in response.iter_content(_CHUNK_BYTES):
                bar.update(out.write(chunk))
