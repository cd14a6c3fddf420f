"""Cross-fitting: a short search, then the winner on every fold, calibrated on the rows that each network never saw.

The rows are divided into folds twice, so that two networks hold out each row, and all the networks are pooled. Where
the folds look ahead in time, or the method fits itself, they only calibrate, and the model is trained on all rows.
A method that calibrates itself is never trained on all rows, and gets no calibration of ours.
"""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from analysis.distributions.calibration import Calibration, for_classes, for_numbers, pooled_ll, with_density
from benchmark.data.copies import gathered, hashed
from benchmark.data.dataset import Dataset
from benchmark.data.splittings import Fold, Splitting
from benchmark.data.trends import End, Trend, carried, find_trends
from benchmark.data.widening import Widening
from benchmark.data.wild import wild_rows
from benchmark.errors import InputError, MethodError, blaming_method
from benchmark.execution.driver import cohorts, gather, together
from benchmark.execution.scheduler import Job
from benchmark.models.pipeline import STAND_INS
from benchmark.runs.cell import Cell
from benchmark.runs.probes import MOST_ROWS, learn_widening, most_steps
from benchmark.runs.trials import Trials, trial_seed
from benchmark.store.journal import SearchMemory, why_all_failed
from benchmark.training.learner import Rows
from benchmark.training.train import Train, Trained, Trial, TrialData, check_order
from benchmark.tuners.search import Search, run_search
from benchmark.tuners.simple import FromStarts
from methods.core.problem import Config

_STOPS = (0.5, 1, 1.4, 2, 2.8, 4)
"""Multiples of the search's best steps, at which the folds are compared. A pool gains from longer training."""
_CHOOSING_ROWS = 3000
_MOST_COPIES = 4  # of a row on average, in a sample that follows the weights


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that a model is cross-fitted on, with their weights and their folds."""

    dataset: Dataset
    rows: np.ndarray
    weights: np.ndarray
    rule: Splitting

    @classmethod
    def of(cls, dataset: Dataset, weights: np.ndarray | None = None) -> "Sample":
        """Of the first split's training rows. Without groups or times, their order makes no difference."""
        rows = np.sort(dataset.splits[0].train)
        weights = np.ones(len(rows)) if weights is None else weights[rows]
        if not dataset.rule.keys:
            rows, weights = _without_copies(dataset, rows, weights)
        return cls(dataset, rows, weights / weights.mean(), dataset.rule.among(rows))

    def folds(self, count: int, seed: list[int]) -> list[Fold]:
        """As positions in `rows`."""
        classes = self.dataset.targets[self.rows] if self.dataset.classes else None
        return self.rule.folds(len(self.rows), classes, count, seed)

    def drawn(self, positions: np.ndarray, seed: int, most: float = math.inf) -> np.ndarray:
        """These rows of the data set, each as often as its weight says. Chance only rounds that number."""
        weights = self.weights[positions]
        if np.ptp(weights) == 0 and len(positions) <= most:
            return self.rows[positions]
        count = int(min(most, len(positions) * min(_MOST_COPIES, weights.mean() / weights.min())))
        marks = (np.arange(count) + np.random.default_rng(seed).random()) / count * weights.sum()
        return self.rows[positions[np.searchsorted(weights.cumsum()[:-1], marks)]]


def _without_copies(dataset: Dataset, rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In an order that follows from their values. Copies become one row, with their total weight.

    A very common row stays as it is, since a sample that followed its weight would leave out most of the others.
    """
    order = np.lexsort((weights, dataset.targets[rows], hashed(dataset.inputs, dataset.schema.kinds)[rows]))
    rows, weights = rows[order], weights[order]
    if dataset.copies and dataset.copies.count:
        totals = gathered(dataset.copies.sets[rows], weights)
        weights = np.where(dataset.copies.common[rows], weights, totals)
    return rows[weights > 0], weights[weights > 0]


def _unswayed(rounds: list[list[Fold]], wild: np.ndarray) -> list[list[Fold]]:
    """A row with a wild input does not validate, or its one huge error would choose the settings."""
    if any(wild[held].all() for folds in rounds for _, held in folds):
        return rounds
    return [[(train, held[~wild[held]]) for train, held in folds] for folds in rounds]


class CrossFit:
    """The cross-fitting of one cell's training rows."""

    def __init__(self, cell: Cell, sample: Sample) -> None:
        protocol, self.sample = cell.conditions.protocol, sample
        self.rules, self.pools = protocol.cross_fitting, cell.recipe.continues
        draws = self.rules.draws if self.pools else cell.sizes.draws
        self.cell = replace(cell, sizes=replace(FromStarts.planned(cell.sizes, protocol), draws=draws))
        self.seed = cell.conditions.seed
        rounds = [sample.folds(self.rules.folds, [self.seed, again]) for again in range(1 + self.pools)]
        self.rounds = _unswayed(rounds, wild_rows(cell.dataset, sample.rows, protocol.encoding))
        if len(self.rounds[0]) < (1 if sample.rule.looks_ahead else 2):
            raise InputError("The training rows are all of one group; cross-fitting needs two or more.")
        held = np.cumsum([len(validation) for _, validation in self.rounds[0]])
        self.searched = min(len(held), 1 + int((held < self.rules.search_rows).sum())) if self.pools else 1
        self.retrains = (sample.rule.looks_ahead or not self.pools) and not cell.recipe.calibrates
        self.members = sum(map(len, self.rounds)) if not self.retrains else STAND_INS if self.pools else 1
        self.encoder = self.cell.fit_encoder(sample.rows)
        self._ends: set[End] | None = None  # whose trends carry on, once the probes have said
        self._trends: dict[int, tuple[Trend, ...]] = {}  # of each fold in time, by its number of rows
        self.setup = self.cell.setup(self._data(self.rounds[0][0], 0).fit, self.encoder)

    @property
    def steps(self) -> int:
        """The most training steps that it takes."""
        finals = sum(map(len, self.rounds)) + (self.members if self.retrains else 0)
        searching = self.searched * self.cell.sizes.trained_steps(self.pools)
        steps = searching + most_steps(self.setup) + finals * self.cell.sizes.budgets[-1]
        return self.cell.recipe.members * steps

    def run(self, workers: int) -> Job[tuple[list[Trained], Calibration, Widening]]:
        """Give the networks of the pool, with their noise factor set, its calibration and its widening."""
        self.workers, sample = workers, self.sample
        config, steps = yield from self._search()
        winner = Trial(config, steps, seed=trial_seed(self.setup, 0))
        probed = sample.drawn(np.arange(len(sample.rows)), self.seed, MOST_ROWS)
        widening, _ = yield from learn_widening(
            self.setup, winner, self.encoder, sample.dataset, sample.rows, probed
        )
        self._ends = {trend.end for trend in widening.trends}
        self._trends.clear()
        return *(yield from self._pool(config, steps)), widening

    def _pool(self, config: Config, steps: int) -> Job[tuple[list[Trained], Calibration]]:
        folds = [fold for each in self.rounds for fold in each]
        taken = yield from self._trained(config, folds, self._stops(steps))
        usable = [each for each in zip(*taken, strict=True) if not any(one.failed for one in each)]
        if not usable:
            raise self._failure("The winning settings diverged on some fold.")
        if self.cell.recipe.calibrates:  # each model has now seen the rows that its fold held out
            best = max(usable, key=lambda snapshots: sum(one.merit for one in snapshots))
            latest = best[:1]
            return list(latest if self.sample.rule.looks_ahead else best), Calibration()
        best = max(usable, key=self._merit) if usable[1:] else usable[0]
        factor, calibration = _factor(best), self._calibration(best)
        if self.retrains:
            every = np.arange(len(self.sample.rows))
            longer = round(best[0].step * len(every) / np.mean([len(train) for train, _ in folds]))
            taken = yield from self._trained(config, [(every, every[:100])] * self.members, [longer])
            best = tuple(one for (one,) in taken if not one.failed)
            if not best:
                raise self._failure("The winning settings diverged on all the rows.")
        pool = [replace(one, model=replace(one.model, noise_factor=factor)) for one in best if one.model]
        return pool, calibration

    def _failure(self, cause: str) -> MethodError:
        return MethodError(f"{self.cell.recipe.name} failed. {cause}")

    def _stops(self, steps: int) -> list[int]:
        top, settled = self.setup.sizes.budgets[-1], max(1, self.cell.recipe.settling_steps)
        stops = {min(top, max(settled, round(steps * each))) for each in _STOPS}
        return sorted(stops) if self.pools else [top]

    def _data(self, fold: Fold, seed: int) -> TrialData:
        most = self.cell.conditions.protocol.validation.max_rows
        sample, validation = self.sample, self.sample.drawn(fold[1], seed, most)
        if self.pools:
            data = self.cell.data(self.encoder, sample.drawn(fold[0], seed), validation)
        else:
            data = self.cell.data(self.encoder, sample.rows[fold[0]], validation, sample.weights[fold[0]])
        inputs, shifts = self._carried(fold, validation)
        if not shifts.any():
            return data
        targets = data.validation.targets - (shifts / self.encoder.target_scale).astype(np.float32)
        return replace(data, validation=Rows(inputs, targets))

    def _carried(self, fold: Fold, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the inputs of these held-out rows, and their shifts. A fold that looks ahead carries its trends on."""
        dataset, encoder, known = self.cell.dataset, self.encoder, len(fold[0])
        if self.sample.rule.looks_ahead and known not in self._trends:
            trained, encoding = self.sample.rows[fold[0]], self.cell.conditions.protocol.encoding
            raw, targets = dataset.inputs[trained], dataset.targets[trained]
            self._trends[known] = find_trends(raw, targets, encoder, encoding, self._ends)
        inside, shifts = carried(self._trends.get(known, ()), dataset.inputs[rows], encoder.target_scale)
        return encoder.kept_inputs(inside), shifts

    def _search(self) -> Job[tuple[Config, int]]:
        """Give the settings with the best mean score over the first folds, and the steps at which they had it."""
        setup, searched = self.setup, enumerate(self.rounds[0][: self.searched])
        folds = [Trials(setup, self._data(fold, k), SearchMemory(), k) for k, fold in searched]
        means: list[float] = []

        def evaluate(wave: list[Trial]) -> Job[list[float]]:
            scores = yield from together([fold.evaluate(wave, prune=True) for fold in folds])
            means.extend(float(np.mean(each)) for each in zip(*scores, strict=True))
            return means[-len(wave) :]

        search = Search(copy.deepcopy(setup.space()), setup.sizes, trial_seed(setup, 0), setup.protocol)
        yield from run_search("fit", FromStarts, search, evaluate)
        if not np.isfinite(means).any():
            raise self._failure(why_all_failed(*(fold.journal for fold in folds)))
        entries = [fold.journal[np.nanargmax(means)] for fold in folds]
        return entries[0].config, round(np.median([entry.best_step for entry in entries]))

    def _trained(self, config: Config, folds: list[Fold], stops: list[int]) -> Job[list[list[Trained]]]:
        """Train a network on each fold, and give its model at each stop."""
        setup, trained = self.setup, []
        seeds = [trial_seed(setup, k, len(stops)) for k in range(len(folds))]
        trials = [Trial(config, stops[-1], seed=seed, split=k) for k, seed in enumerate(seeds)]
        task = Train(setup, (), tuple(stops), setup.sizes.draws, keeps_models=True)
        tasks = [replace(task, trials=tuple(cohort)) for cohort in cohorts(trials, setup)]
        at_once = 2 * self.workers if self.workers > 1 else 1  # only their rows are in memory
        for first in range(0, len(tasks), at_once):
            some = tasks[first : first + at_once]
            data = {t.split: self._data(folds[t.split], t.split) for each in some for t in each.trials}
            steps = len(data) * stops[-1] * setup.recipe.members
            for cohort in (yield from gather(some, data, name=setup.recipe.name, steps=steps)):
                trained += cohort
        return trained

    def _merit(self, snapshots: Sequence[Trained]) -> float:
        """The LL that their pool is expected to have."""
        step = self.encoder.resolution
        held, logs = self._held_out(snapshots, _CHOOSING_ROWS, lambda each, y: each.log_likelihood(y, step))
        return pooled_ll(logs, self.sample.weights[held], self.members)

    def _calibration(self, snapshots: Sequence[Trained]) -> Calibration:
        most = self.rules.folds * self.setup.protocol.validation.max_rows
        if not self.cell.dataset.classes:
            held, cdfs = self._held_out(snapshots, most, lambda each, y: each.cdf(y))
            return for_numbers(cdfs, self.sample.weights[held], self.members)
        held, probabilities = self._held_out(snapshots, most, lambda each, y: each.mean)
        labels = self.cell.dataset.targets[self.sample.rows[held]]
        return for_classes(probabilities, labels, self.sample.weights[held], self.members)

    def _held_out(
        self, snapshots: Sequence[Trained], most: int, measure: Callable[[Any, np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Some rows' positions, and a measure of each by the networks that held it out, as rounds x rows."""
        dataset, encoder = self.cell.dataset, self.encoder
        factor, remaining = _factor(snapshots), iter(snapshots)
        held = np.sort(np.concatenate([validation for _, validation in self.rounds[0]]))
        held, rounds = held[:: math.ceil(len(held) / most)], []
        for folds in self.rounds:
            places, values = [], []
            for fold, snapshot in zip(folds, remaining, strict=False):
                own = np.intersect1d(held, fold[1])
                if not len(own):
                    continue
                rows = self.sample.rows[own]
                inputs, shifts = self._carried(fold, rows)
                predictive = snapshot.model.predict(inputs) if snapshot.model else None
                if predictive is None:
                    raise self._failure("Some of its predictions are not finite.")
                with blaming_method(self.cell.recipe.name):
                    check_order(predictive)
                predictive = predictive.affine(encoder.target_scale, encoder.target_mean).scale_noise(factor)
                values.append(measure(with_density(predictive), dataset.targets[rows] - shifts))
                places.append(own)
            rounds.append(np.concatenate(values)[np.argsort(np.concatenate(places))])
        return held, np.array(rounds)


def _factor(snapshots: Sequence[Trained]) -> float:
    """On the noise: the geometric mean of those that suit the folds."""
    return math.exp(np.mean([math.log(one.noise_factor or 1) for one in snapshots]))
