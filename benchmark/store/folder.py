"""A run's folder, and where each thing goes in it."""

import contextlib
import io
import itertools
import shutil
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.distributions.predictive import Predictive, from_arrays
from analysis.files import write_atomically
from benchmark.errors import InputError
from benchmark.store.documents import read_document, write_document
from benchmark.store.journal import Entry, SearchFiles, read_journal
from benchmark.store.lock import locked, refuse_occupied
from benchmark.store.manifest import Manifest
from benchmark.store.names import folder_name
from benchmark.store.scores import Key, Repeat, Score, read_scores, with_rows, write_scores
from benchmark.store.timings import append_timing, read_timings

_CELL_FOLDERS = ("predictions", "journals", "checkpoints", "models")


@dataclass(frozen=True)
class RunFolder:
    path: Path
    later: Repeat | None = None
    """Whose journals, predictions and models are meant, if not those of the run's first seed and tuner."""

    def repeats(self) -> dict[Repeat, "RunFolder"]:
        """This folder as each of its repeats sees it."""
        if not (self.path / "run.json").exists():
            return {}
        first, *later = self.manifest().repeats
        return {first: RunFolder(self.path)} | {each: RunFolder(self.path, each) for each in later}

    def manifest(self) -> Manifest:
        return read_document(self.path / "run.json", Manifest)

    def scores(self) -> pd.DataFrame:
        return read_scores(self.path / "scores.csv", lambda: self.manifest().repeats[0])

    def timings(self) -> pd.DataFrame:
        """The seconds that each cell took to predict a thousand rows. Older runs have none."""
        return read_timings(self.path / "timings.jsonl")

    def search_files(self, dataset: str, method: str, split: int) -> SearchFiles:
        journal = self._cells("journals", dataset, method) / f"{split}.jsonl"
        return SearchFiles(journal, self._cells("checkpoints", dataset, method) / str(split))

    def journals(self) -> Callable[[Key], list[Entry]]:
        """Reads the journal of any cell, in any repeat."""
        repeats = self.repeats()
        return lambda cell: repeats[cell.repeat].journal(cell) if cell.repeat in repeats else []

    def journal(self, cell: Key) -> list[Entry]:
        return read_journal(self.search_files(cell.dataset, cell.method, cell.split).journal)

    def model(self, dataset: str, method: str, split: int) -> Path:
        """Where a final model on images is saved."""
        return self._cells("models", dataset, method) / str(split)

    def prediction(self, dataset: str, method: str, split: int) -> tuple[Predictive, np.ndarray] | None:
        """A cell's prediction on its test rows and their targets, if they are stored."""
        stored = self.indexed_prediction(dataset, method, split)
        return stored[:2] if stored else None

    def indexed_prediction(
        self, dataset: str, method: str, split: int
    ) -> tuple[Predictive, np.ndarray, np.ndarray] | None:
        """With the rows' places in the data set."""
        path = self._cells("predictions", dataset, method) / f"{split}.npz"
        if not path.exists():
            return None
        try:
            with np.load(path, allow_pickle=False) as arrays:
                return from_arrays(dict(arrays)), arrays["target"], arrays["index"]
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is damaged ({error}); restore or delete it.") from error

    def admit(self, wanted: Manifest) -> Manifest | None:
        """The run that is here, if any. Refuses a folder to which the wanted cells cannot be added."""
        if not (self.path / "run.json").exists():
            refuse_occupied(self.path, "run")
            return None
        stored = self.manifest()
        if (
            stored.tuners
        ):  # one that has no scores yet may be mended: its journals are checked as they are replayed
            scored = set(self.scores().query("status == 'ok'")["tuner"])
            stored = replace(
                stored,
                tuners={
                    name: code
                    for name, code in stored.tuners.items()
                    if name in scored or name not in wanted.tuners
                },
            )
        if conflicts := stored.conflicts(wanted):
            raise InputError(f"The run in {self.path} has {'; '.join(conflicts)}; give another --out.")
        if strangers := stored.strangers(wanted):
            raise InputError(
                f"The run in {self.path} has {'; '.join(strangers)}; give another --out, or name both to add to it."
            )
        return stored

    @contextlib.contextmanager
    def open_for(self, wanted: Manifest) -> Iterator[None]:
        """Lock the folder and add the wanted cells to its plan. Stale cells are moved aside, not deleted."""
        self.admit(wanted)
        with locked(self.path):
            stored = self.admit(wanted)
            for method in stored.stale_methods(wanted) if stored else ():
                self.set_aside(method)
            write_document(self.path / "run.json", stored.union(wanted) if stored else wanted)
            yield

    def add_prediction(
        self, score: Score, prediction: dict[str, np.ndarray], index: np.ndarray, target: np.ndarray
    ) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, index=index, target=target, **prediction)
        folder = self._cells("predictions", score.dataset, score.method)
        write_atomically(folder / f"{score.split}.npz", buffer.getvalue())

    def add_timing(self, score: Score, seconds: float) -> None:
        append_timing(self.path / "timings.jsonl", score, seconds)

    def add_scores(self, scores: list[Score]) -> None:
        """Add rows. They replace the failed rows of the same cells, and a failure replaces no success."""
        write_scores(self.path / "scores.csv", with_rows(self.scores(), scores))

    def set_aside(self, method: str) -> None:
        """Move a method's cells to a new folder under stale/, which is itself a run."""
        names = (self.path / "stale" / folder_name(method, f"-{n}") for n in itertools.count(1))
        aside = RunFolder(next(name for name in names if not name.exists()))
        manifest, scores = self.manifest(), self.scores()
        stale = scores["method"] == method
        write_atomically(aside.path / "run.json", (self.path / "run.json").read_bytes())
        write_scores(aside.path / "scores.csv", scores[stale])
        for each, kind, dataset in itertools.product(
            self.repeats().values(), _CELL_FOLDERS, manifest.datasets
        ):
            if (source := each._cells(kind, dataset, method)).exists():
                shutil.move(source, RunFolder(aside.path, each.later)._cells(kind, dataset, method))
        write_scores(self.path / "scores.csv", scores[~stale])

    def _cells(self, kind: str, dataset: str, method: str) -> Path:
        within = ("repeats", folder_name(self.later.tuner, f"-seed{self.later.seed}")) if self.later else ()
        return self.path.joinpath(*within) / kind / folder_name(dataset) / folder_name(method)
