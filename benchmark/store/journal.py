"""The append-only record of one search."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from analysis.files import write_atomically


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
    """None if it failed."""
    best_step: int | None
    typical_noise: float | None
    depth: float | None
    steps: int
    """The steps that it added, summed over its networks."""
    seconds: float
    accuracy: float | None = None
    """On the validation rows, where the search is for that and not for the log-likelihood."""


def read_journal(path: Path) -> list[Entry]:
    """The entries before any cut-off or damaged line, in the order asked."""
    return sorted(_intact(path)[0], key=lambda entry: entry.order)


def repair_journal(path: Path) -> None:
    """Drop a cut-off or damaged line and all after it, so that appending can go on. Those trials run again."""
    if path.exists():
        os.truncate(path, _intact(path)[1])


def append_entry(path: Path, entry: Entry) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as stream:
        stream.write(json.dumps(asdict(entry), allow_nan=False).encode() + b"\n")


def _intact(path: Path) -> tuple[list[Entry], int]:
    entries, length = [], 0
    for line in (path.read_bytes() if path.exists() else b"").split(b"\n")[:-1]:
        try:
            fields = json.loads(line)
            entries.append(Entry(**{**fields, "id": tuple(fields["id"])}))
        except (ValueError, TypeError, KeyError):
            break
        length += len(line) + 1
    return entries, length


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
        ll = entry.validation_ll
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
