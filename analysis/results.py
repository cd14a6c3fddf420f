"""Everything the report is built from, free of how a run is stored."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from analysis.distributions.predictive import Predictive, TaskType
from analysis.metrics import METRICS
from analysis.statistics.failures import NEW_ROWS, POOLED, SCORED, WORST, with_failures
from analysis.statistics.seeds import over_seeds

Predictions = Callable[[str, str, int], Sequence[tuple[Predictive, np.ndarray]]]
"""(data set, method, split) to the test predictions and targets of each seed whose predictions are stored."""
ReadTable = Callable[[str], pd.DataFrame]
"""Gives a study's table of that name."""

SCORE_TEXT = ("dataset", "method", "status", "reason", "config")
SCORE_NUMBERS = (
    *("split", *METRICS, "validation_ll", "trials", "failed_trials", "model_based"),
    *("steps", "seconds", "parameters", "passes", "restarts", "seed", "shipped", "predict_seconds"),
    *(prefix + name for prefix in (POOLED, NEW_ROWS) for name in SCORED),
    *("pooled_steps", "copied_share", "resolution"),
)
TRIAL_TEXT = ("dataset", "method", "id", "config")
TRIAL_NUMBERS = ("split", "seed", "order", "budget", "steps", "validation_ll", "merit", "model_based")
FIGURE_COLUMNS = [
    *("dataset", "label", "metric", "mean", "spread", "spread_kind", "splits", "method"),
    *("source", "protocol", "caution"),
]
"""Of published figures."""
MANY_DATASETS = 12
"""Beyond this number, a figure has a panel for each task and not for each data set, and tables list them downwards."""
FEW_DATASETS = 4
"""The same for a figure of curves."""
FITS_ITSELF = "fits itself"
"""The departure of a method that takes no training steps."""
MANY_COPIES = 0.05
"""Where a greater share of the test rows copy a training row, the scores on the other rows are shown too."""


@dataclass(frozen=True)
class Range:
    """The searched interval of one numeric setting."""

    lower: float
    upper: float
    log: bool = False
    integer: bool = False


@dataclass(frozen=True)
class MethodInfo:
    """How a method is shown. ``colour`` is a palette index, or None for a user's method."""

    name: str
    title: str
    colour: int | None = None
    infers_depth: bool = False
    ranges: Mapping[str, Range] = field(default_factory=dict)
    departures: tuple[str, ...] = ()
    """How it is not searched and trained as the built-in networks are."""
    tuned: bool = True
    """False for predictions that were made elsewhere."""
    models: bool = True
    """Whether it is worth a caution if its tuner made no pick from a model."""
    own: bool = False
    """Whether it is a user's."""
    base: str = ""
    tuner: str = ""
    family: str = ""
    """With several tuners, each pair of a method and a tuner is shown as a method. These are the first's name, the
    second's, and the first's title."""


@dataclass(frozen=True)
class DatasetInfo:
    """``splits`` is the planned number, and ``test_share`` the share of the rows that one split tests on."""

    name: str
    task: TaskType
    rows: int
    splits: int
    test_share: float
    note: str = ""
    methods: tuple[str, ...] | None = None
    """Those planned on it; None for all."""
    splitting: str = ""
    seeded: bool = False
    """Whether each seed has splits of its own."""

    def planned(self, method: str) -> int:
        return self.splits if self.methods is None or method in self.methods else 0


def no_predictions(dataset: str, method: str, split: int) -> tuple[()]:
    """``Results.predictions`` for results that hold scores only."""
    return ()


@dataclass(frozen=True, eq=False)
class Results:
    """The finished part of one or more runs.

    ``scores`` has a row per finished cell and ``trials`` a row per trial; their columns are named at the top
    of this module, and absent ones count as empty. ``methods`` and ``datasets`` are the plan, in display
    order. The scores are kept as ``cells``, with the worst score for each failure, and ``scores`` becomes
    their means over seeds.
    """

    scores: pd.DataFrame
    trials: pd.DataFrame
    methods: tuple[MethodInfo, ...]
    datasets: tuple[DatasetInfo, ...]
    settings: Mapping[str, str]
    predictions: Predictions = no_predictions
    published: pd.DataFrame = field(default_factory=pd.DataFrame)
    scale: str = ""
    """Sizes that every table and figure should state."""
    cells: pd.DataFrame = field(init=False)

    def __post_init__(self) -> None:
        scores = complete(self.scores, SCORE_TEXT, SCORE_NUMBERS)
        for column, plan in (("method", self.methods), ("dataset", self.datasets)):
            planned = [item.name for item in plan]
            if unknown := sorted(set(scores[column]) - set(planned)):
                raise ValueError(f"scores name the {column} {unknown[0]!r}, which is not among {planned}")
        repeated = scores[scores.duplicated(["dataset", "split", "method", "seed"])]
        if len(repeated):
            dataset, split, method = repeated.iloc[0][["dataset", "split", "method"]]
            raise ValueError(f"scores hold {method!r} on split {split} of {dataset!r} twice")
        scores = with_failures(scores)
        object.__setattr__(self, "cells", scores)
        object.__setattr__(self, "scores", over_seeds(scores, [d.name for d in self.datasets if d.seeded]))
        trials = complete(self.trials, TRIAL_TEXT, TRIAL_NUMBERS)
        object.__setattr__(self, "trials", trials.fillna({"merit": trials["validation_ll"]}))

    @cached_property
    def ok(self) -> pd.DataFrame:
        """The rows of ``scores`` whose cells did not fail: the only ones that tell of a final model."""
        return self.scores[self.scores["status"] == "ok"]

    @cached_property
    def ok_cells(self) -> pd.DataFrame:
        return self.cells[self.cells["status"] == "ok"]

    @cached_property
    def failures(self) -> pd.DataFrame:
        """The cells that failed, and those that have the worst score on some metric, each with its ``reason``."""
        worst = self.cells[WORST.index].eq(WORST)
        cells = self.cells[(self.cells["status"] != "ok") | worst.any(axis=1)]
        lacking = [f"no finite value of {', '.join(WORST.index[worst.loc[row]])}" for row in cells.index]
        return cells.assign(reason=cells["reason"].where(cells["status"] != "ok", lacking))

    @cached_property
    def pools(self) -> pd.DataFrame:
        """The ``scores``, with each pool's scores and steps in place of its single winner's."""
        return _scored_by(POOLED, self.scores.assign(steps=self.scores["pooled_steps"]))

    @cached_property
    def copied(self) -> pd.Series:
        """By data set, the mean share of test rows that copy a training row, where that is over ``MANY_COPIES``."""
        shares = self.cells.groupby("dataset", sort=False)["copied_share"].mean()
        return shares[shares > MANY_COPIES]

    @cached_property
    def new_rows(self) -> pd.DataFrame:
        """The ``scores`` of the ``copied`` data sets, on the test rows that are no copies."""
        return _scored_by(NEW_ROWS, self.scores[self.scores["dataset"].isin(self.copied.index)])

    @cached_property
    def titles(self) -> dict[str, str]:
        """Display title by method name, in display order. Equal titles are told apart by the name."""
        counts = Counter(method.title for method in self.methods)
        return {m.name: m.title if counts[m.title] == 1 else f"{m.title} ({m.name})" for m in self.methods}

    @cached_property
    def families(self) -> dict[str, str]:
        """By method name, the title that it shares with itself under other tuners."""
        return {method.name: method.family or self.titles[method.name] for method in self.methods}

    @cached_property
    def statement(self) -> str:
        """What every table and figure must say: the ``scale``, and which scores came with the package."""
        origins = self.cells.fillna({"shipped": 0}).groupby("method")["shipped"].agg(["min", "max"])
        if not origins["max"].any():
            return self.scale
        made_here = origins.loc[origins["min"] == 0, "max"]
        own = [self.titles[str(method)] + (" in part" if some else "") for method, some in made_here.items()]
        but = f", but for {', '.join(own)}" if own else ""
        return f"{self.scale} Scores are those shipped with depthbench{but}.".strip()

    @cached_property
    def scored_methods(self) -> list[str]:
        """Names of the methods with any cell that did not fail, in display order."""
        return list(self.titles_of(self.ok["method"]))

    def titles_of(self, methods: Iterable[str]) -> dict[str, str]:
        """Give the titles of these methods, in display order."""
        wanted = set(methods)
        return {name: title for name, title in self.titles.items() if name in wanted}

    @cached_property
    def own(self) -> set[str]:
        """Names of the user's methods."""
        return {method.name for method in self.methods if method.own}

    @cached_property
    def stepless(self) -> set[str]:
        """Names of the methods that fit themselves. Their recorded steps are a share of the budget, and no cost."""
        return {method.name for method in self.methods if FITS_ITSELF in method.departures}

    def groups(self, most: int = MANY_DATASETS) -> dict[str, list[str]]:
        """Name the started data sets of each panel, by its title: one each, or if there are more, all of a task."""
        if len(self.started()) <= most:
            return {info.name: [info.name] for info in self.started()}
        tasks = {info.task: self.started(info.task) for info in self.started()}
        return {f"{kind} ({len(some)})": [info.name for info in some] for kind, some in tasks.items()}

    def started(self, task: TaskType | None = None) -> list[DatasetInfo]:
        """The data sets with any finished cell, of one task or of both."""
        finished = set(self.scores["dataset"])
        return [info for info in self.datasets if info.name in finished and task in (None, info.task)]


@dataclass(frozen=True)
class StudyResults:
    name: str
    read: ReadTable
    scale: str
    settings: Mapping[str, str]
    colours: Mapping[str, int] = field(default_factory=dict)
    """The palette index of each built-in method, by name."""


def _scored_by(prefix: str, scores: pd.DataFrame) -> pd.DataFrame:
    """Rows that have no such scores are left out."""
    return scores.assign(**{name: scores[prefix + name] for name in SCORED}).dropna(subset=SCORED, how="all")


def complete(frame: pd.DataFrame, text: tuple[str, ...], numbers: tuple[str, ...]) -> pd.DataFrame:
    """A copy with exactly these columns: text with "" for gaps, floats with NaN, and a whole ``split``."""
    frame = frame.reindex(columns=[*text, *numbers]).reset_index(drop=True)
    words = frame[list(text)].astype(object).pipe(lambda some: some.where(some.notna(), "")).astype(str)
    floats = pd.DataFrame(frame[list(numbers)].to_numpy(float, na_value=math.nan), columns=list(numbers))
    return words.join(floats).fillna({"seed": 0}).astype({"split": int, "seed": int})
