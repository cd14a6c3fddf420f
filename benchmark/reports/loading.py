"""A stored run as data frames."""

import functools
import os
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.distributions import tidy
from benchmark.data.catalog import plain_name
from benchmark.data.predefined import Gap
from benchmark.errors import InputError
from benchmark.reports.merging import merged_scores, trials_of
from benchmark.store.folder import RunFolder
from benchmark.store.scores import Repeat


def load_run(path: str | os.PathLike[str]) -> "Run":
    """Open the run in a folder. Nothing is written, and no method's code is run."""
    return Run(RunFolder(Path(path).expanduser()))


class Run:
    """`scores` has a row for each cell, with the columns of scores.csv."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder, self._manifest = folder, folder.manifest()
        self.scores = folder.scores()

    @functools.cached_property
    def trials(self) -> pd.DataFrame:
        """A row for each trial of each finished cell, with the keys of its journal."""
        return trials_of(merged_scores([self._folder])[1])

    def predictions(
        self,
        dataset: str,
        method: str,
        split: int,
        *,
        whole: bool = False,
        seed: int | None = None,
        tuner: str | None = None,
    ) -> pd.DataFrame:
        """A cell's test rows with `target`, and `mean` and `std` or `p_LABEL`.

        With `whole`, a row has a line for each part of its distribution, as the `score` command reads them.
        The `seed` and the `tuner` are by default the run's first.
        """
        first, dataset = self._manifest.repeats[0], plain_name(dataset)
        repeat = Repeat(first.seed if seed is None else seed, tuner or first.tuner)
        folder = self._folder.repeats().get(repeat)
        if not (stored := folder and folder.indexed_prediction(dataset, method, split)):
            cell = f"{method!r} on split {split} of {dataset!r}"
            raise InputError(f"{self._folder.path} has no predictions of {cell}.")
        predictive, targets, index = stored
        record = self._manifest.datasets[dataset]
        lines = (tidy.to_lines if whole else tidy.summary)(predictive, index, record.classes)
        name = f"uci-gap:{dataset}" if record.splitting == Gap.identity else dataset
        known = pd.DataFrame({"dataset": name, "split": split, "index": index})
        known["target"] = np.array(record.classes)[targets] if record.classes else targets
        return known.merge(lines, on="index")
