"""The journal and the checkpoints of one cell's search."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from analysis.files import write_atomically

Checkpoint = tuple[tuple[int, int, int], int]
"""A trial's id and the budget that it reached."""


class LostCheckpointError(Exception):
    """A promoted trial's state is missing or damaged."""


@dataclass(frozen=True)
class SearchFiles:
    journal: Path
    checkpoints: Path

    def save(self, checkpoint: Checkpoint, state: dict[str, np.ndarray]) -> None:
        write_atomically(self._path(checkpoint), save(state))

    def load(self, checkpoint: Checkpoint) -> dict[str, np.ndarray]:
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
