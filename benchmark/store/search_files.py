"""The journal and the checkpoints of one cell's search."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from analysis.files import write_atomically
from benchmark.store.aside import set_aside
from benchmark.store.journal import Entry, append_entry, repaired_journal

State = dict[str, np.ndarray]
Checkpoint = tuple[tuple[int, int, int], int]
"""A trial's id and the budget that it reached."""


class LostCheckpointError(Exception):
    """A promoted trial's state is missing or damaged."""


class SearchStore(Protocol):
    """Where a search keeps its finished trials, and the states of those that may go on."""

    def entries(self) -> list[Entry]: ...

    def append(self, entry: Entry) -> None: ...

    def start_again(self, reason: str) -> None: ...

    def save(self, checkpoint: Checkpoint, state: State) -> None: ...

    def load(self, checkpoint: Checkpoint) -> State: ...

    def keep_only(self, checkpoints: Iterable[Checkpoint]) -> None: ...

    def drop_checkpoints(self) -> None: ...


class SearchMemory:
    """For a search that is never resumed."""

    def __init__(self) -> None:
        self._entries, self._states = list[Entry](), dict[Checkpoint, State]()

    def entries(self) -> list[Entry]:
        return self._entries

    def append(self, entry: Entry) -> None:
        self._entries.append(entry)

    def start_again(self, reason: str) -> None:
        self._entries.clear()

    def save(self, checkpoint: Checkpoint, state: State) -> None:
        self._states[checkpoint] = state

    def load(self, checkpoint: Checkpoint) -> State:
        return self._states[checkpoint]

    def keep_only(self, checkpoints: Iterable[Checkpoint]) -> None:
        self._states = {each: self._states[each] for each in checkpoints if each in self._states}

    def drop_checkpoints(self) -> None:
        self._states.clear()


@dataclass(frozen=True)
class SearchFiles:
    journal: Path
    checkpoints: Path

    def __str__(self) -> str:
        return str(self.journal)

    def entries(self) -> list[Entry]:
        return repaired_journal(self.journal)

    def append(self, *entries: Entry) -> None:
        append_entry(self.journal, *entries)

    def start_again(self, reason: str) -> None:
        set_aside(self.journal, reason)
        self.journal.unlink(missing_ok=True)

    def save(self, checkpoint: Checkpoint, state: State) -> None:
        write_atomically(self._path(checkpoint), save(state))

    def load(self, checkpoint: Checkpoint) -> State:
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
