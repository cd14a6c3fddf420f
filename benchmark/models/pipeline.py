"""A trained network, or a pool of them, with all that it needs to predict from raw rows."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from analysis.distributions.calibration import Calibration, with_density
from analysis.distributions.predictive import OfNumbers, Predictive
from analysis.distributions.widening import Widened, further_errors, grown, widened
from analysis.report.formatting import counted
from benchmark.data.dataset import UNSEEN, Remark, Schema
from benchmark.data.encoder import Encoder
from benchmark.data.trends import carried
from benchmark.data.widening import Widening
from benchmark.data.wild import is_wild
from benchmark.errors import InputError
from benchmark.models.serving import KeptNetworks
from benchmark.protocol import Encoding
from benchmark.reading.text import quote
from benchmark.training.recipes import Recipe
from benchmark.training.train import FinalModel

Label = str | int | float | bool

_MIXTURE_VALUES = 1 << 21
_OUTSIDE = "lies outside the training range, so do not trust the prediction"
_ALLOWED_FOR = "is empty, as it hardly was in training, so the prediction allows for any of its values"
_TOO_SURE = "is empty, as it never was in training, so the prediction is too sure of itself"
_ABSENT = "has a category that no training row had"
STAND_INS = 10
# The ends reach as far as a 95% interval.
_LEVELS = np.array([0.02, *np.linspace(0.12, 0.88, STAND_INS - 2), 0.98])
MARGIN = 0.25
"""Of a column's span, by which a value may pass the training values before its row is marked."""
_FEWEST_GAPS = 10  # from which a network learns what a gap means


@dataclass(frozen=True)
class Known:
    """What an input column held in training: how far a model can be trusted, and what may stand in for a gap."""

    low: float | None
    high: float | None
    """Of a number or a date, with the margin."""
    stand_ins: tuple[float, ...]
    """Quantiles, in a random order. Each network of a pool gets one in place of an unknown value."""
    learnt_gaps: bool
    learnt_others: bool
    """Whether the networks know what to make of a gap, and of a rare category."""
    absent: tuple[int, ...] = ()
    """The codes of categories that only held-out rows had."""

    def unknown(self, raw: np.ndarray) -> np.ndarray:
        gaps = np.isnan(raw) & (not self.learnt_gaps)
        others = np.isin(raw, (UNSEEN, *self.absent)) & (not self.learnt_others)
        return (gaps | others) & bool(self.stand_ins)

    def outside(self, raw: np.ndarray) -> np.ndarray:
        if self.low is None or self.high is None:
            return np.zeros(len(raw), bool)
        return (raw < self.low) | (raw > self.high)


def known_of(schema: Schema, inputs: np.ndarray, encoding: Encoding) -> tuple[Known, ...]:
    known = []
    for position, (column, raw) in enumerate(zip(schema.columns, inputs.T, strict=True)):
        present, numeric = raw[~np.isnan(raw)], column.kind != "category"
        learnt_gaps = len(raw) - len(present) >= _FEWEST_GAPS
        learnt_others = numeric or len(np.unique(present)) > encoding.max_levels
        if not len(present):
            known.append(Known(None, None, (), learnt_gaps, learnt_others))
            continue
        low = high = None
        if numeric:
            tame = present[~is_wild(present, encoding)]
            margin = MARGIN * float(tame.max()) - MARGIN * float(tame.min())
            low, high = np.nan_to_num([float(tame.min()) - margin, float(tame.max()) + margin]).tolist()
        levels = np.random.default_rng(position).permutation(_LEVELS)
        stand_ins = tuple(np.quantile(present, levels, method="nearest").tolist())
        absent = tuple(np.setdiff1d(np.arange(len(column.categories)), present).tolist())
        known.append(Known(low, high, stand_ins, learnt_gaps, learnt_others, absent))
    return tuple(known)


def with_stand_ins(raw: np.ndarray, known: tuple[Known, ...], network: int) -> np.ndarray:
    filled = raw.copy()
    for column, each in zip(filled.T, known, strict=True):
        column[each.unknown(column)] = each.stand_ins[network] if each.stand_ins else np.nan
    return filled


@dataclass(frozen=True, eq=False)
class Pipeline:
    final: FinalModel
    schema: Schema
    others: tuple[FinalModel, ...]
    """The networks of the other folds, which are pooled with `final`."""
    encoder: Encoder
    labels: tuple[Label, ...]
    """The classes, in the order of the probabilities; none for regression."""
    preset: str
    seed: int
    depth: float | None
    scores: dict[str, float] = field(default_factory=dict)
    """On held-out rows, if there were any."""
    calibration: Calibration = field(default_factory=Calibration)
    known: tuple[Known, ...] = ()
    """For each column, if it was cross-fitted."""
    widening: Widening | None = None
    files: tuple[str, bytes] | None = None
    """Those that it was loaded from. They are saved again as they are, with any keys that this version lacks."""

    def predict(
        self, chunks: Iterable[np.ndarray], *, mean_weights: bool = False, dropout_rate: float | None = None
    ) -> Iterator[Predictive]:
        """Predictions in original units for raw rows, a bounded number at a time. All meet the same draws."""
        options = _prediction_options(self.final.setup.recipe, mean_weights, dropout_rate)
        for raw in self.pieces(chunks):
            yield self.predictive(raw, **options)

    def pieces(self, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        setup = self.final.setup
        draws = max(setup.sizes.draws * (STAND_INS if self.known else 1), self.networks.widened_draws)
        step = max(1, _MIXTURE_VALUES // (draws * setup.problem.outputs))
        return (chunk[start : start + step] for chunk in chunks for start in range(0, len(chunk), step))

    def predictive(self, raw: np.ndarray, **options: Any) -> Predictive:
        widening, calibration, scale = self.widening, self.calibration, self.encoder.target_scale
        inside, shifts = carried(widening.trends if widening else (), raw, scale)
        base: Any = self.networks.predict(self._inputs(inside), **options)
        if self.labels:
            base = calibration.of_classes(base)
            return widened(base, widening.spreads(raw), widening.shares) if widening else base
        if widening:
            base = with_density(base.affine(1, shifts) if shifts.any() else base)
            base = Widened(base, lambda: scale * further_errors(widening.spreads(raw)))
        return calibration.of_numbers(base, narrows=bool(widening))

    def sets(self, raw: np.ndarray, probabilities: np.ndarray, level: float) -> np.ndarray:
        """Say whether each class is in the set of each of these rows, which have these probabilities."""
        sets, widening = self.calibration.sets(probabilities, level), self.widening
        return grown(sets, widening.spreads(raw), widening.shares, level) if widening else sets

    def novelty(self, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give each row's novelty, and the position of the column that most causes it, or -1 where it is 0."""
        if self.widening is None:
            raise InputError(
                "Only a model that this release has fitted on a table knows novelty; fit it again."
            )
        parts = [self.widening.extent.novelty(piece) for piece in self.pieces([raw])]
        novelty, columns = map(np.concatenate, zip(*parts, strict=True))
        return novelty, columns

    @functools.cached_property
    def networks(self) -> KeptNetworks:
        return KeptNetworks((self.final, *self.others), self.encoder, needs_density=bool(self.known))

    def unusual_columns(self, raw: np.ndarray) -> np.ndarray:
        """Give the positions of the only columns in which these rows can be unknown or outside the training range."""
        if not self.known:
            return np.arange(0)
        low, high = self._usual
        return np.flatnonzero(~((low <= raw) & (raw <= high)).all(axis=0))

    @functools.cached_property
    def _usual(self) -> np.ndarray:
        """For each column, two ends between which all values are known. A category's codes start at 0."""
        ends = [
            (k.low or 0, min(k.absent, default=math.inf) - 1 if k.high is None else k.high)
            for k in self.known
        ]
        return np.array(ends).T

    def _inputs(self, raw: np.ndarray) -> list[np.ndarray]:
        """Encode the rows for each network of the pool, which gets its own stand-ins for unknown values."""
        x, members = self.encoder.inputs(raw), 1 + len(self.others)
        unknown = np.any([self.known[p].unknown(raw[:, p]) for p in self.unusual_columns(raw)], axis=0)
        if not unknown.any():
            return [x] * members
        filled = [x.copy() for _ in range(STAND_INS)]
        for network, own in enumerate(filled):
            own[unknown] = self.encoder.inputs(with_stand_ins(raw[unknown], self.known, network))
        rounds = math.lcm(STAND_INS, members) // STAND_INS  # so that the other rows' pool stays as it is
        return filled * rounds


def _prediction_options(recipe: Recipe, mean_weights: bool, dropout_rate: float | None) -> dict[str, Any]:
    options: dict[str, Any] = {"mean_weights": True} if mean_weights else {}
    if dropout_rate is not None:
        if mean_weights:
            raise InputError("The pass with mean weights drops nothing; leave out the dropout rate.")
        if not 0 <= dropout_rate < 1:
            raise InputError(f"The dropout rate must be at least 0 and under 1, not {dropout_rate}.")
        options["dropout_rate"] = dropout_rate
    for name in options.keys() - recipe.prediction_options:
        raise InputError(f"A {recipe.name} model has no option of {name.replace('_', ' ')}; leave it out.")
    return options


def interval(predictive: OfNumbers, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The central interval that holds this share of each row's distribution."""
    level = checked_level(level)
    upper = min((1 + level) / 2, math.nextafter(1, 0))  # the sum may round up to 1
    return predictive.quantile((1 - level) / 2), predictive.quantile(upper)


def checked_level(level: Any) -> float:
    if not (isinstance(level, float | int | np.number) and 0 < level < 1):
        raise InputError(f"The level must lie between 0 and 1, such as 0.95, not {level}.")
    return float(level)


class InputWatch:
    """Watches new rows for what a model has not been trained on."""

    def __init__(self, model: Pipeline) -> None:
        self._model, self._rows = model, 0
        self._found: dict[tuple[str, str], tuple[int, int]] = {}  # the first row, and how many

    def outside(self, raw: np.ndarray) -> np.ndarray:
        """Give it all the rows in order. Returns which of these lie outside the training range."""
        model, marks = self._model, np.zeros(len(raw), bool)
        for position in model.unusual_columns(raw) if model.known else range(len(model.schema.columns)):
            column, values = model.schema.columns[position], raw[:, position]
            if model.known:
                known = model.known[position]
                outside = known.outside(values)
                marks |= outside
                self._note(column.name, _OUTSIDE, outside)
                self._note(column.name, _ALLOWED_FOR, np.isnan(values) & known.unknown(values))
                self._note(column.name, _ABSENT, np.isin(values, known.absent))
            elif not model.encoder.columns[position].flags_missing:
                self._note(column.name, _TOO_SURE, np.isnan(values))
        self._rows += len(raw)
        return marks

    def _note(self, column: str, what: str, hits: np.ndarray) -> None:
        if hits.any():
            first, count = self._found.get((column, what), (self._rows + int(hits.argmax()), 0))
            self._found[column, what] = first, count + int(hits.sum())

    def cautions(self, place: Callable[[int], str]) -> list[Remark]:
        """`place` says where the row of that position is."""
        remarks = []
        for (column, what), (first, count) in self._found.items():
            rows = f"{counted(count, 'row')}, first in {place(first)}"
            remarks.append(Remark(f"In {rows}, {quote(column)} {what}.", warns=True))
        return remarks
