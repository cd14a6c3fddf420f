"""The append-only journal of one search, and the checkpoints of its trials."""

import codecs
import functools
import itertools
import json
import math
import shutil
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from analysis.files import write_atomically
from analysis.report.formatting import counted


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
    temperature: float | None = None
    refusal: str = ""
    """Why it failed, if a library would not fit it."""

    @property
    def merit(self) -> float | None:
        """`Predictive.merit` in the target's units. None if it failed."""
        return -math.log(self.validation_crps) if self.validation_crps else self.validation_ll

    @property
    def score(self) -> float:
        """Trials are compared by this. NaN is a failure."""
        if self.merit is None or self.best_step is None:
            return math.nan
        return self.merit if self.accuracy is None else self.accuracy


def best_entry(journal: Sequence[Entry]) -> Entry | None:
    """Give the trial with the best validation score at any budget."""
    scored = (entry for entry in journal if entry.merit is not None)
    return max(scored, key=lambda entry: entry.score, default=None)


def why_all_failed(*journals: Sequence[Entry]) -> str:
    """Explain a search without a winner. It has a journal for each fold on which its trials were made."""
    refusal = next((entry.refusal for journal in journals for entry in journal if entry.refusal), "")
    cause = f"failed. {refusal.rstrip('.')}" if refusal else "diverged"
    return f"All {len(journals[0])} trials {cause}."


def best_entries(entries: Iterable[Entry], count: int) -> list[Entry]:
    """Give the best entry of each of the best configurations, in falling order. The earlier wins a tie."""
    best: dict[tuple[int, int, int], Entry] = {}
    for entry in sorted((e for e in entries if math.isfinite(e.score)), key=lambda e: (-e.score, e.order)):
        best.setdefault(entry.id, entry)
    return list(best.values())[:count]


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
        back_up(path, f"has {counted(len(lines) - len(readable), 'line')} that cannot be read")
    if path.exists() and (content := b"".join(line + b"\n" for line in readable)) != path.read_bytes():
        write_atomically(path, content)
    return read_journal(path)


def _whole_lines(path: Path) -> list[bytes]:
    """An editor may have dropped the last line's end, so that line counts if it can be read."""
    *lines, last = (path.read_bytes() if path.exists() else b"").split(b"\n")
    return [line for line in lines if line.strip()] + ([last] if _entry(last) else [])


def _entry(line: bytes) -> Entry | None:
    try:
        return msgspec.json.decode(line.removeprefix(codecs.BOM_UTF8), type=Entry)
    except (ValueError, msgspec.DecodeError):
        return None


def export_hpbandster(entries: Sequence[Entry], folder: Path) -> None:
    """Write the two files that `hpbandster.core.result.logged_results_to_HBS_result` reads.

    The loss is the negative validation score, and the clock counts the trials' own seconds.
    """
    configs = {each.id: [each.id, each.config, {"model_based_pick": each.model_based}] for each in entries}
    results, clock = [], 0.0
    for entry in entries:
        times = {"submitted": clock, "started": clock, "finished": clock + entry.seconds}
        clock += entry.seconds
        failed = entry.merit is None
        result = None if failed else {"loss": -entry.score, "info": {"best_step": entry.best_step}}
        results.append([entry.id, entry.budget, times, result, "diverged" if failed else None])
    for name, lines in (("configs.json", configs.values()), ("results.json", results)):
        write_atomically(folder / name, "".join(json.dumps(line) + "\n" for line in lines))


Arrays = dict[str, np.ndarray]
Checkpoint = tuple[tuple[int, int, int], int]
"""A trial's id, and the step that it had reached."""


class LostCheckpointError(Exception):
    """The state of a promoted trial, or of one of the best, is missing or damaged."""


class SearchMemory:
    """Stands in for `SearchFiles` in a search that is never resumed."""

    def __init__(self) -> None:
        self._entries, self.states = list[Entry](), dict[Checkpoint, Arrays]()

    @functools.cached_property
    def best(self) -> "SearchMemory":
        return SearchMemory()

    def entries(self) -> list[Entry]:
        return self._entries

    def append(self, entry: Entry) -> None:
        self._entries.append(entry)

    def start_again(self, reason: str) -> None:
        self._entries.clear()

    def save(self, checkpoint: Checkpoint, state: Arrays) -> None:
        self.states[checkpoint] = state

    def load(self, checkpoint: Checkpoint) -> Arrays:
        if checkpoint not in self.states:
            raise LostCheckpointError(checkpoint)
        return self.states[checkpoint]

    def keep_only(self, checkpoints: Iterable[Checkpoint]) -> None:
        self.states = {each: self.states[each] for each in checkpoints if each in self.states}

    def drop_checkpoints(self) -> None:
        self.states.clear()


@dataclass(frozen=True)
class SearchFiles:
    """Where a search keeps its finished trials, and the states of those that may go on."""

    journal: Path
    checkpoints: Path
    pool: Path

    def __str__(self) -> str:
        return str(self.journal)

    @property
    def best(self) -> "SearchFiles":
        """Its checkpoints are the final states of the best trials, from which a cell's pool can be made again."""
        return replace(self, checkpoints=self.pool)

    def entries(self) -> list[Entry]:
        return repaired_journal(self.journal)

    def append(self, *entries: Entry) -> None:
        self.journal.parent.mkdir(parents=True, exist_ok=True)
        lines = "".join(json.dumps(vars(entry), allow_nan=False) + "\n" for entry in entries)
        with self.journal.open("ab") as stream:
            stream.write(lines.encode())

    def start_again(self, reason: str) -> None:
        back_up(self.journal, reason)
        self.journal.unlink(missing_ok=True)

    def save(self, checkpoint: Checkpoint, state: Arrays) -> None:
        write_atomically(self._path(checkpoint), save(state))

    def load(self, checkpoint: Checkpoint) -> Arrays:
        try:
            return load(self._path(checkpoint).read_bytes())
        except (FileNotFoundError, SafetensorError) as error:
            raise LostCheckpointError(self._path(checkpoint)) from error

    def keep_only(self, checkpoints: Iterable[Checkpoint]) -> None:
        for path in set(self.checkpoints.glob("*")) - set(map(self._path, checkpoints)):
            path.unlink()

    def drop_checkpoints(self) -> None:
        shutil.rmtree(self.checkpoints, ignore_errors=True)

    def _path(self, checkpoint: Checkpoint) -> Path:
        trial, budget = checkpoint
        return self.checkpoints / f"{'-'.join(map(str, trial))}@{budget}.safetensors"


SearchStore = SearchFiles | SearchMemory


def back_up(path: Path, why: str) -> None:
    """Keep a copy of finished work that cannot be used, and say so. `why` goes on from the file's name."""
    if path.exists():
        copies = (path.with_name(f"{path.name}.aside-{number}") for number in itertools.count(1))
        copy = next(each for each in copies if not each.exists())
        write_atomically(copy, path.read_bytes())
        print(f"{path} {why}. It is kept as {copy.name}, and what is missing is made again.", file=sys.stderr)
