"""Learns from a table how fast a method's errors grow with novelty, and which of its trends carry on.

A *probe* is a network of the winning settings that is trained without a *slab* of one column: its middle third, or its
two ends. Its errors in that slab show what to expect of rows that are as far from the training rows.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from analysis.distributions.calibration import with_density
from analysis.distributions.widening import widened
from benchmark.data.dataset import Dataset
from benchmark.data.encoder import Encoder
from benchmark.data.novelty import Extent, distances_from
from benchmark.data.trends import End, Trend, carried, find_trends
from benchmark.data.widening import Widening, growth
from benchmark.execution.driver import MethodTask
from benchmark.execution.scheduler import Job
from benchmark.protocol import derive_seed
from benchmark.reading.inference import is_identifier
from benchmark.training.learner import Rows
from benchmark.training.setup import Setup
from benchmark.training.train import Train, Trained, Trial, TrialData

MOST_ROWS = 20_000
"""The probes train on no more."""
_COLUMNS, _COLUMNS_IF_SLOW = 10, 2
_END, _FEWEST_ROWS, _LARGEST_SLAB = 0.15, 10, 0.6
_JUDGED_ROWS, _VALIDATION_ROWS = 150, 300

_LOG_RATES = np.linspace(math.log(0.005), math.log(5), 16)
_USUAL_RATE, _BETWEEN_TABLES, _BETWEEN_COLUMNS = 0.25, 1.2, 0.5  # the last two are of the logarithm
_WORTH = 15  # a slab's errors go together, so its rows count as so many
_CAUTION = 2.5  # beyond a range, a number's errors grew about so much faster than a probe's small ones
_LEAST_LIKELIHOOD = math.log(1e-4)
_BY_CHANCE = 4  # standard errors of a correlation


class _Slab(NamedTuple):
    column: int
    at_ends: bool
    held: np.ndarray
    """Which rows it holds."""


class _Finding(NamedTuple):
    column: int
    at_ends: bool
    likelihoods: np.ndarray
    """The slab's mean log-likelihood at each rate."""
    ends: list[End]
    """Those whose trends it carried on."""
    cost: Trained


def most_steps(setup: Setup) -> int:
    """The most steps that a method's probes take on a table: two for each column, of half a training each."""
    return _columns(setup) * setup.sizes.budgets[-1]


def _columns(setup: Setup) -> int:
    return _COLUMNS if setup.on("cpu").compiled else _COLUMNS_IF_SLOW


def learn_widening(
    setup: Setup,
    winner: Trial,
    encoder: Encoder,
    dataset: Dataset,
    rows: np.ndarray,
    probed: np.ndarray,
    stage: int = 0,
) -> Job[tuple[Widening, list[Trained]]]:
    """Learn from these training rows, of which `probed` is a sample. Also give what each probe cost."""
    encoding, distinct = setup.protocol.encoding, np.unique(probed)
    table = Rows(dataset.inputs[distinct], dataset.targets[distinct])
    shares = np.empty(0)
    if dataset.classes:
        shares = np.bincount(dataset.targets[probed], minlength=len(dataset.classes)) / len(probed)
    winner = replace(winner, budget=min(winner.budget, math.ceil(setup.sizes.budgets[-1] / 2)))
    raw = _without_identifiers(dataset, rows)
    trends = find_trends(raw, dataset.targets[rows], encoder, encoding)
    prober = _Prober(setup, winner, encoder, shares, {each.end for each in trends})
    found: dict[int, _Finding | None] = {}
    tasks = []
    for place, slab in enumerate(_slabs(table, encoder, _columns(setup))):
        work, done = functools.partial(prober.probe, slab), functools.partial(found.__setitem__, place)
        steps = winner.budget * setup.recipe.members
        tasks.append(MethodTask(work, table, done, setup.recipe.name, steps=steps, stage=stage))
    yield list(tasks)
    findings = [finding for _, finding in sorted(found.items()) if finding]

    within = _rates([each for each in findings if not each.at_ends], raw.shape[1])
    beyond = _rates([each for each in findings if each.at_ends], raw.shape[1])
    if not dataset.classes:
        beyond = np.minimum(_CAUTION * beyond, beyond + _USUAL_RATE)
    rates, kinds = np.array([within, beyond]), dataset.schema.kinds
    # No slab of numbers says much of a new category.
    rates[:, np.flatnonzero(np.equal(kinds, "category"))] = max(within[-1], _USUAL_RATE)
    ends = {end for finding in findings for end in finding.ends}
    trends = tuple(each for each in trends if each.end in ends)
    widening = Widening(Extent.of(raw, kinds, encoding), rates, prober.shares, trends)
    return widening, [finding.cost for finding in findings]


def _without_identifiers(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """A data frame keeps its identifiers. A new one is no novelty, unless the target goes with them."""
    raw, targets = dataset.inputs[rows], dataset.targets[rows]
    for column, values in zip(dataset.schema.columns, raw.T, strict=True):
        if column.kind == "number" and is_identifier(column.name, values):
            with np.errstate(all="ignore"):
                link = np.corrcoef(values, targets)[0, 1]
            values[:] = values if abs(link) * math.sqrt(len(rows)) > _BY_CHANCE else np.nan
    return raw


def _slabs(table: Rows, encoder: Encoder, columns: int) -> Iterator[_Slab]:
    """Give the slabs of so many columns: dates, and then those with wide holes or that go with the target."""
    ranked = []
    for position, (column, raw) in enumerate(zip(encoder.columns, table.inputs.T, strict=True)):
        present = ~np.isnan(raw)
        values = column.standardise(raw[present])
        if column.kind != "category" and len(np.unique(values)) > 2:
            central = np.clip(values, *np.quantile(values, (0.1, 0.9)))
            with np.errstate(all="ignore"):
                hole = np.diff(np.unique(central)).max(initial=0) / np.ptp(central)
                link = abs(np.corrcoef(central, encoder.targets(table.targets[present]))[0, 1])
            ranked.append((column.kind != "date", -np.nansum([hole, link]), position))
    for *_, position in sorted(ranked)[:columns]:
        values = table.inputs[:, position]
        low, first, second, high = np.nanquantile(values, (_END, 1 / 3, 2 / 3, 1 - _END), method="nearest")
        inner = (values > np.nanmin(values)) & (values < np.nanmax(values))
        middle = inner & (values >= first) & (values <= second)
        middle &= (values < second) | (middle.mean() <= 0.5)  # ties may have swollen it
        for at_ends, held in ((True, (values < low) | (values > high)), (False, middle)):
            if _FEWEST_ROWS <= held.sum() <= _LARGEST_SLAB * len(held):
                yield _Slab(position, at_ends, held)


@dataclass(frozen=True, eq=False)
class _Prober:
    setup: Setup
    winner: Trial
    encoder: Encoder
    shares: np.ndarray
    proposed: set[End]
    """The ends at which the table has a trend. A date's carries on, and a number's if it beats the network."""

    def probe(self, slab: _Slab, table: Rows) -> _Finding | None:
        """Train without the slab, and judge on it. None means that the network diverged."""
        seed = derive_seed(self.winner.seed, slab.column, slab.at_ends)
        order = np.random.default_rng(seed).permutation(len(slab.held))
        rest, judged = table[order[~slab.held[order]]], table[order[slab.held[order]][:_JUDGED_ROWS]]
        trained = self._train(rest, seed)
        if trained.failed or trained.model is None:
            return None
        model, encoder, encoding = trained.model, self.encoder, self.setup.protocol.encoding
        targets, scale = encoder.targets(judged.targets), encoder.target_scale

        @functools.cache
        def predict(trends: tuple[Trend, ...]) -> Any:
            inside, shifts = carried(trends, judged.inputs, scale)
            found: Any = model.predict(encoder.inputs(inside))
            found = found and with_density(found.scale_noise(trained.noise_factor or 1))
            return found and found.affine(1, shifts / scale)

        ends = [(column, side) for column, side in self.proposed if column == slab.column and slab.at_ends]
        proposed = find_trends(rest.inputs, rest.targets, encoder, encoding, ends)
        values = judged.inputs[:, slab.column]
        own, other = predict(()), predict(proposed)
        if not (own and other):
            return None
        gains = np.abs(targets - own.mean) - np.abs(targets - other.mean) if proposed else 0 * targets
        is_date = encoder.columns[slab.column].kind == "date"
        trends = tuple(each for each in proposed if is_date or gains[each.moves(values) > 0].sum() > 0)
        grown = growth(distances_from(rest.inputs[:, slab.column], values, encoding))
        likelihoods = self._likelihoods(predict(trends), targets, grown)
        ends = [each.end for each in trends]
        return _Finding(slab.column, slab.at_ends, likelihoods, ends, replace(trained, model=None))

    def _train(self, rows: Rows, seed: int) -> Trained:
        """A seventh of the rows set the noise factor, so that it suits rows like the others."""
        encoder, count = self.encoder, max(1, min(len(rows.targets) // 7, _VALIDATION_ROWS))
        fit, validation = (
            Rows(encoder.kept_inputs(each.inputs), encoder.targets(each.targets))
            for each in (rows[count:], rows[:count])
        )
        data = TrialData(fit, validation, encoder.target_scale, encoder.resolution / encoder.target_scale)
        trial = replace(self.winner, seed=seed, split=0)
        task = Train(self.setup, (trial,), (trial.budget,), self.setup.sizes.draws, keeps_models=True)
        return task({0: data})[0][0]

    def _likelihoods(self, predictive: Any, targets: np.ndarray, grown: np.ndarray) -> np.ndarray:
        """No row counts for less than a floor, so that one wild target cannot set a rate."""
        resolution = self.encoder.resolution / self.encoder.target_scale
        candidates = (widened(predictive, rate * grown, self.shares) for rate in np.exp(_LOG_RATES))
        logs = [each.log_likelihood(targets, resolution) for each in candidates]
        return np.logaddexp(np.nan_to_num(logs, nan=-np.inf), _LEAST_LIKELIHOOD).mean(axis=1)


def _rates(findings: Sequence[_Finding], columns: int) -> np.ndarray:
    """Give each column's rate and, last, the table's, as the means of their logarithms' posteriors on a grid.

    The columns' rates scatter about the table's, which is all that one without a probe has to go by.
    """
    own = np.zeros((columns, len(_LOG_RATES)))
    for finding in findings:
        own[finding.column] += _WORTH * finding.likelihoods
    # The table's rates by the column's.
    scatter = -0.5 * ((_LOG_RATES[:, None] - _LOG_RATES) / _BETWEEN_COLUMNS) ** 2
    scatter -= logsumexp(scatter, axis=1, keepdims=True)
    evidence = logsumexp(own[:, None] + scatter, axis=2)
    table = evidence.sum(axis=0) - 0.5 * ((_LOG_RATES - math.log(_USUAL_RATE)) / _BETWEEN_TABLES) ** 2
    posteriors = own + logsumexp((table - evidence)[:, :, None] + scatter, axis=1)
    return np.exp(softmax(np.vstack([posteriors, table]), axis=1) @ _LOG_RATES)
