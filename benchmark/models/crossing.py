"""Cross-fitting: a short search, then the winner on every fold, calibrated on the rows that each network never saw.

The rows are divided into folds twice, so that two networks hold out each row, and all the networks are pooled. Where
the folds look ahead in time, or the method fits itself, they only calibrate, and the model is trained on all rows.
"""

import contextlib
import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from analysis.calibration import Calibration, for_classes, for_numbers, pooled_ll, with_density
from benchmark.cells.bundle import Bundle
from benchmark.cells.final import FinalModel
from benchmark.cells.folds import Snapshot, TrainFolds
from benchmark.cells.searches import Searches, cohorts, score_of, trial_seed
from benchmark.cells.trials import SearchData, Trial
from benchmark.datasets.splittings import Fold
from benchmark.errors import InputError, MethodError
from benchmark.execution.driver import Desk
from benchmark.execution.scheduler import Work
from benchmark.features.encoder import Encoder
from benchmark.features.ranges import STAND_INS
from benchmark.models.sample import Sample
from benchmark.store.search_files import SearchMemory
from benchmark.tuners.asking import asking
from benchmark.tuners.search import Search
from benchmark.tuners.starts import FromStarts
from methods.problem import Config

_STOPS = (0.5, 1, 1.4, 2, 2.8, 4)
"""Multiples of the search's best steps, at which the folds are compared. A pool gains from longer training."""
_CHOOSING_ROWS = 3000


@dataclass(frozen=True, eq=False)
class CrossFitted:
    members: list[FinalModel]
    encoder: Encoder
    calibration: Calibration
    depth: float


class Crossing:
    def __init__(self, bundle: Bundle, sample: Sample) -> None:
        protocol, self.sample = bundle.conditions.protocol, sample
        assert protocol.cross_fitting
        self.rules, self.pools = protocol.cross_fitting, bundle.recipe.kind.continues
        draws = self.rules.draws if self.pools else bundle.sizes.draws
        self.bundle = replace(bundle, sizes=replace(FromStarts.planned(bundle.sizes, protocol), draws=draws))
        self.seed = bundle.conditions.seed
        self.rounds = [sample.folds(self.rules.folds, [self.seed, again]) for again in range(1 + self.pools)]
        if len(self.rounds[0]) < 2 - sample.rule.looks_ahead:
            raise InputError("The training rows are all of one group; cross-fitting needs two or more.")
        held = np.cumsum([len(validation) for _, validation in self.rounds[0]])
        self.searched = min(len(held), 1 + int((held < self.rules.search_rows).sum())) if self.pools else 1
        self.retrains = sample.rule.looks_ahead or not self.pools

    @property
    def steps(self) -> int:
        """At most."""
        finals = sum(map(len, self.rounds)) + self.retrains * (STAND_INS if self.pools else 1)
        sizes = self.bundle.sizes
        return self.bundle.recipe.members * (self.searched * sizes.search_steps + finals * sizes.budgets[-1])

    def run(self, desk: Desk) -> Work[CrossFitted]:
        self.desk, self.encoder = desk, self.bundle.encoder(self.sample.rows)
        folds = [fold for each in self.rounds for fold in each]
        self.setup = self.bundle.setup(self._data(folds[0], 0).fit, self.encoder)
        config, steps = yield from self._search()
        top = self.setup.sizes.budgets[-1]
        settled = min(top, max(1, self.bundle.recipe.settling_steps))
        stops = (
            sorted({min(top, max(settled, round(steps * each))) for each in _STOPS}) if self.pools else [top]
        )
        taken = yield from self._trained(config, folds, stops)
        usable = [each for each in zip(*taken, strict=True) if all(one.check for one in each)]
        if not usable:
            raise MethodError(
                f"{self.bundle.recipe.name} failed. The winning settings diverged on some fold."
            )
        members = len(folds) if not self.retrains else STAND_INS if self.pools else 1
        best = max(usable, key=lambda each: self._merit(each, members)) if usable[1:] else usable[0]
        factor, calibration = _factor(best), self._calibration(best, members)
        if self.retrains:
            every = np.arange(len(self.sample.rows))
            longer = round(best[0].check.step * len(every) / np.mean([len(train) for train, _ in folds]))
            taken = yield from self._trained(config, [(every, every[:100])] * members, [longer])
            if not (best := tuple(one for (one,) in taken if one.check)):
                raise MethodError(
                    f"{self.bundle.recipe.name} failed. The winning settings diverged on all the rows."
                )
        models = [replace(one.model, noise_factor=factor) for one in best]
        return CrossFitted(
            models, self.encoder, calibration, float(np.mean([one.structure.depth for one in best]))
        )

    def _data(self, fold: Fold, seed: int) -> SearchData:
        most = self.bundle.conditions.protocol.validation.max_rows
        train, validation = self.sample.drawn(fold[0], seed), self.sample.drawn(fold[1], seed, most)
        fit, held = (self.bundle.encode(self.encoder, rows) for rows in (train, validation))
        return SearchData(fit, held, self.encoder.target_scale, noise_floor=self.encoder.noise_floor)

    def _search(self) -> Work[tuple[Config, int]]:
        """The settings with the best mean score over the first folds, and the steps at which they had it."""
        setup, folds = self.setup, range(self.searched)
        shared = self.desk.executor.share({k: self._data(self.rounds[0][k], k) for k in folds})
        searches = Searches(
            dict.fromkeys(folds, setup), shared, {k: SearchMemory() for k in folds}, self.desk
        )
        searches.begin()
        search = Search(copy.deepcopy(setup.space()), setup.sizes, trial_seed(setup, 0), setup.protocol)
        waves = asking("fit", FromStarts.of, search, setup.sizes.search_steps)
        wave, scored = next(waves), []
        with contextlib.suppress(StopIteration):
            while True:
                trials = list(
                    zip(*(yield from searches.train(dict.fromkeys(folds, wave))).values(), strict=True)
                )
                scores = [float(np.mean(list(map(score_of, each)))) for each in trials]
                scored += [pair for pair in zip(scores, trials, strict=True) if math.isfinite(pair[0])]
                wave = waves.send(scores)
        if not scored:
            raise MethodError(f"{setup.recipe.name} failed. All {len(searches.told[0])} trials diverged.")
        _, entries = max(scored, key=lambda pair: pair[0])
        return entries[0].config, round(np.median([entry.best_step for entry in entries]))

    def _trained(
        self, config: Config, folds: Sequence[Fold], stops: Sequence[int]
    ) -> Work[list[list[Snapshot]]]:
        trials = [Trial(k, config, trial_seed(self.setup, k, len(stops))) for k in range(len(folds))]
        snapshots, at_once = [], max(self.setup.cohort_trials, self.desk.executor.capacity)
        for first in range(0, len(trials), at_once):  # only their rows are in memory
            some = trials[first : first + at_once]
            shared = self.desk.executor.share({t.split: self._data(folds[t.split], t.split) for t in some})
            works = [
                TrainFolds(setup, tuple(each), tuple(stops))
                for setup, each in cohorts(some, lambda _: self.setup)
            ]
            snapshots += [
                one
                for each in (yield from self.desk.gather(works, shared, self.setup.recipe.name))
                for one in each
            ]
            self.desk.on_steps(len(some) * stops[-1] * self.setup.recipe.members, True)
        return snapshots

    def _merit(self, snapshots: Sequence[Snapshot], members: int) -> float:
        """The LL that their pool is expected to have."""
        held, logs = self._held_out(snapshots, _CHOOSING_ROWS, lambda each, y: each.log_density(y))
        return pooled_ll(logs, self.sample.weights[held], members)

    def _calibration(self, snapshots: Sequence[Snapshot], members: int) -> Calibration:
        dataset, most = self.bundle.dataset, self.rules.folds * self.setup.protocol.validation.max_rows
        held, found = self._held_out(
            snapshots, most, lambda each, y: each.mean if dataset.classes else each.cdf(y)
        )
        if dataset.classes:
            return for_classes(
                found, dataset.targets[self.sample.rows[held]], self.sample.weights[held], members
            )
        return for_numbers(found, self.sample.weights[held], members)

    def _held_out(
        self, snapshots: Sequence[Snapshot], most: int, measure: Callable[[Any, np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Some rows' positions, and a measure of each by the networks that held it out, as rounds x rows."""
        dataset, encoder, factor, remaining = (
            self.bundle.dataset,
            self.encoder,
            _factor(snapshots),
            iter(snapshots),
        )
        held = np.sort(np.concatenate([validation for _, validation in self.rounds[0]]))
        held, rounds = held[:: math.ceil(len(held) / most)], []
        for folds in self.rounds:
            places, values = [], []
            for (_, validation), snapshot in zip(folds, remaining, strict=False):
                if not len(own := np.intersect1d(held, validation)):
                    continue
                rows = self.sample.rows[own]
                if (predictive := snapshot.model.predict(encoder.kept_inputs(dataset.inputs[rows]))) is None:
                    raise MethodError(
                        f"{self.setup.recipe.name} failed. Some of its predictions are not finite."
                    )
                predictive = predictive.affine(encoder.target_scale, encoder.target_mean).scale_noise(factor)
                values.append(
                    measure(with_density(predictive).floor_noise(encoder.noise_floor), dataset.targets[rows])
                )
                places.append(own)
            rounds.append(np.concatenate(values)[np.argsort(np.concatenate(places))])
        return held, np.array(rounds)


def _factor(snapshots: Sequence[Snapshot]) -> float:
    """On the noise: the geometric mean of those that suit the folds."""
    return math.exp(np.mean([math.log((one.check and one.check.noise_factor) or 1) for one in snapshots]))
