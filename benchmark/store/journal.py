"""The append-only record of one search."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from analysis.files import write_atomically
from analysis.report.formatting import counted
from benchmark.store.aside import set_aside


@dataclass(frozen=True)
class Entry:
    """One trial. Its score is the best that the configuration has reached so far, at `best_step`."""

    order: int
    """Its place in the order asked. Lines are written in the order finished."""
    id: tuple[int, int, int]
    budget: int
    config: dict[str, Any]
    model_based: bool
    validation_ll: float | None
    """None if it failed, or if its prediction has no density."""
    best_step: int | None
    typical_noise: float | None
    depth: float | None
    steps: int
    """The steps that it added, summed over its networks."""
    seconds: float
    accuracy: float | None = None
    """On the validation rows, where the search is for that and not for the log-likelihood."""
    validation_crps: float | None = None
    """In place of the log-likelihood, for a prediction without a density."""
    noise_factor: float | None = None

    @property
    def merit(self) -> float | None:
        """`Predictive.merit` in the target's units. None if it failed."""
        return -math.log(self.validation_crps) if self.validation_crps else self.validation_ll


def read_journal(path: Path) -> list[Entry]:
    """The entries of all whole lines that can be read, in the order asked. Unknown keys are passed over."""
    return sorted(filter(None, map(_entry, _whole_lines(path))), key=lambda entry: entry.order)


def repaired_journal(path: Path) -> list[Entry]:
    """`read_journal`, after making the file fit to append to. The trials of the lines that go are run again.

    A last line without its end was cut off as it was written. Any other that cannot be read was finished work.
    """
    lines = _whole_lines(path)
    readable = [line for line in lines if _entry(line)]
    if len(readable) < len(lines):
        set_aside(path, f"has {counted(len(lines) - len(readable), 'line')} that cannot be read")
    if path.exists() and (content := b"".join(line + b"\n" for line in readable)) != path.read_bytes():
        write_atomically(path, content)
    return read_journal(path)


def append_entry(path: Path, *entries: Entry) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as stream:
        stream.write("".join(json.dumps(vars(entry), allow_nan=False) + "\n" for entry in entries).encode())


def _whole_lines(path: Path) -> list[bytes]:
    """An editor may have dropped the last line's end, so that line counts if it can be read."""
    *lines, last = (path.read_bytes() if path.exists() else b"").split(b"\n")
    return [line for line in lines if line.strip()] + ([last] if _entry(last) else [])


def _entry(line: bytes) -> Entry | None:
    try:
        return msgspec.convert(json.loads(line), Entry)
    except (ValueError, msgspec.ValidationError):
        return None


def export_hpbandster(entries: Sequence[Entry], folder: Path) -> None:
    """Write the two files that `hpbandster.core.result.logged_results_to_HBS_result` reads.

    The loss is the negative validation score, and the clock counts the trials' own seconds.
    """
    configs = {
        entry.id: [entry.id, entry.config, {"model_based_pick": entry.model_based}] for entry in entries
    }
    results, clock = [], 0.0
    for entry in entries:
        times = {"submitted": clock, "started": clock, "finished": clock + entry.seconds}
        clock += entry.seconds
        ll = entry.merit
        result = (
            None
            if ll is None
            else {
                "loss": -(ll if entry.accuracy is None else entry.accuracy),
                "info": {"best_step": entry.best_step},
            }
        )
        results.append([entry.id, entry.budget, times, result, "diverged" if ll is None else None])
    for name, lines in (("configs.json", configs.values()), ("results.json", results)):
        write_atomically(folder / name, "".join(json.dumps(line) + "\n" for line in lines))
