"""One HTTP transfer, which continues a partial file and shows its progress."""

import time
from http import HTTPStatus
from pathlib import Path

import requests
from rich import progress

from benchmark.terminal import plain_console

TIMEOUT_SECONDS = 30.0
"""How long a server may stay silent."""

_CHUNK_BYTES = 1 << 16
_LINE_SECONDS = 10.0  # between lines of progress, where there is no terminal for a bar


class TransferError(Exception):
    """The cause, in a few words."""


def transfer(url: str, partial: Path) -> bool:
    """Complete the file. Returns whether it has bytes from an earlier transfer."""
    kept = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={kept}-"} if kept else {})
    try:
        with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
            if kept and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return True
            if not response.ok:
                raise TransferError(f"status {response.status_code}")
            kept = kept if response.status_code == HTTPStatus.PARTIAL_CONTENT else 0
            _receive(response, partial, kept)
    except requests.RequestException as error:
        raise TransferError("timed out" if "timed out" in str(error) else "the connection failed") from error
    return kept > 0


def _receive(response: requests.Response, partial: Path, done: int) -> None:
    length, console = response.headers.get("Content-Length", ""), plain_console(stderr=True)
    total, said = done + int(length) if length.isdecimal() else None, time.monotonic()
    columns = (progress.TextColumn(partial.stem), progress.BarColumn(), progress.DownloadColumn())
    with (
        progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar,
        partial.open("ab" if done else "wb") as out,
    ):
        task = bar.add_task("", total=total, completed=done)
        for chunk in response.iter_content(_CHUNK_BYTES):
            done += out.write(chunk)
            bar.update(task, completed=done)
            if not console.is_terminal and time.monotonic() - said >= _LINE_SECONDS:
                said = time.monotonic()
                console.print(
                    f"{partial.stem}: {done / 1e6:.0f}{f' of {total / 1e6:.0f}' if total else ''} MB"
                )
