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

from analysis.distributions.calibration import Calibration, for_classes, for_numbers, pooled_ll, with_density
from benchmark.cells.bundle import Bundle
from benchmark.cells.final import FinalModel
from benchmark.cells.folds import Snapshot, TrainFolds
from benchmark.cells.searches import Searches, cohorts, score_of, trial_seed
from benchmark.cells.trials import SearchData, Trial
from benchmark.data.encoder import Encoder
from benchmark.data.ranges import STAND_INS
from benchmark.data.splittings import Fold
from benchmark.errors import InputError, MethodError
from benchmark.execution.driver import Desk
from benchmark.execution.scheduler import Work
from benchmark.models.sample import Sample
from benchmark.store.search_files import SearchMemory
from benchmark.tuners.asking import asking
from benchmark.tuners.search import Search
from benchmark.tuners.starts import FromStarts
from methods.core.problem import Config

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
        self.members = sum(map(len, self.rounds)) if not self.retrains else STAND_INS if self.pools else 1

    @property
    def steps(self) -> int:
        """At most."""
        finals = sum(map(len, self.rounds)) + self.retrains * self.members
        sizes = self.bundle.sizes
        return self.bundle.recipe.members * (self.searched * sizes.search_steps + finals * sizes.budgets[-1])

    def run(self, desk: Desk) -> Work[CrossFitted]:
        self.desk, self.encoder = desk, self.bundle.encoder(self.sample.rows)
        folds = [fold for each in self.rounds for fold in each]
        self.setup = self.bundle.setup(self._data(folds[0], 0).fit, self.encoder)
        config, steps = yield from self._search()
        taken = yield from self._trained(config, folds, self._stops(steps))
        if not (usable := [each for each in zip(*taken, strict=True) if all(one.check for one in each)]):
            raise self._failure("The winning settings diverged on some fold.")
        best = max(usable, key=self._merit) if usable[1:] else usable[0]
        factor, calibration = _factor(best), self._calibration(best)
        if self.retrains:
            every = np.arange(len(self.sample.rows))
            longer = round(best[0].check.step * len(every) / np.mean([len(train) for train, _ in folds]))
            taken = yield from self._trained(config, [(every, every[:100])] * self.members, [longer])
            if not (best := tuple(one for (one,) in taken if one.check)):
                raise self._failure("The winning settings diverged on all the rows.")
        models = [replace(one.model, noise_factor=factor) for one in best]
        depth = float(np.mean([one.structure.depth for one in best]))
        return CrossFitted(models, self.encoder, calibration, depth)

    def _failure(self, cause: str) -> MethodError:
        return MethodError(f"{self.bundle.recipe.name} failed. {cause}")

    def _stops(self, steps: int) -> list[int]:
        top, settled = self.setup.sizes.budgets[-1], max(1, self.bundle.recipe.settling_steps)
        stops = {min(top, max(settled, round(steps * each))) for each in _STOPS}
        return sorted(stops) if self.pools else [top]

    def _data(self, fold: Fold, seed: int) -> SearchData:
        most = self.bundle.conditions.protocol.validation.max_rows
        train, validation = self.sample.drawn(fold[0], seed), self.sample.drawn(fold[1], seed, most)
        fit, held = (self.bundle.encode(self.encoder, rows) for rows in (train, validation))
        return SearchData(fit, held, self.encoder.target_scale, noise_floor=self.encoder.noise_floor)

    def _search(self) -> Work[tuple[Config, int]]:
        """The settings with the best mean score over the first folds, and the steps at which they had it."""
        setup, folds = self.setup, range(self.searched)
        shared = self.desk.executor.share({k: self._data(self.rounds[0][k], k) for k in folds})
        memories = {k: SearchMemory() for k in folds}
        searches = Searches(dict.fromkeys(folds, setup), shared, memories, self.desk)
        searches.begin()
        search = Search(copy.deepcopy(setup.space()), setup.sizes, trial_seed(setup, 0), setup.protocol)
        waves = asking("fit", FromStarts.of, search)
        wave, scored = next(waves), []
        with contextlib.suppress(StopIteration):
            while True:
                by_fold = yield from searches.train(dict.fromkeys(folds, wave))
                trials = list(zip(*by_fold.values(), strict=True))
                scores = [float(np.mean(list(map(score_of, each)))) for each in trials]
                scored += [pair for pair in zip(scores, trials, strict=True) if math.isfinite(pair[0])]
                wave = waves.send(scores)
        if not scored:
            raise self._failure(f"All {len(searches.told[0])} trials diverged.")
        _, entries = max(scored, key=lambda pair: pair[0])
        return entries[0].config, round(np.median([entry.best_step for entry in entries]))

    def _trained(
        self, config: Config, folds: Sequence[Fold], stops: Sequence[int]
    ) -> Work[list[list[Snapshot]]]:
        trials = [Trial(k, config, trial_seed(self.setup, k, len(stops))) for k in range(len(folds))]
        works = [
            TrainFolds(s, tuple(each), tuple(stops)) for s, each in cohorts(trials, lambda _: self.setup)
        ]
        snapshots, at_once, recipe = [], max(1, self.desk.executor.capacity), self.setup.recipe
        for first in range(0, len(works), at_once):  # only their rows are in memory
            some = works[first : first + at_once]
            data = {t.split: self._data(folds[t.split], t.split) for work in some for t in work.trials}
            for cohort in (yield from self.desk.gather(some, self.desk.executor.share(data), recipe.name)):
                snapshots += cohort
            self.desk.on_steps(len(data) * stops[-1] * recipe.members, True)
        return snapshots

    def _merit(self, snapshots: Sequence[Snapshot]) -> float:
        """The LL that their pool is expected to have."""
        held, logs = self._held_out(snapshots, _CHOOSING_ROWS, lambda each, y: each.log_density(y))
        return pooled_ll(logs, self.sample.weights[held], self.members)

    def _calibration(self, snapshots: Sequence[Snapshot]) -> Calibration:
        most = self.rules.folds * self.setup.protocol.validation.max_rows
        if not self.bundle.dataset.classes:
            held, cdfs = self._held_out(snapshots, most, lambda each, y: each.cdf(y))
            return for_numbers(cdfs, self.sample.weights[held], self.members)
        held, probabilities = self._held_out(snapshots, most, lambda each, y: each.mean)
        labels = self.bundle.dataset.targets[self.sample.rows[held]]
        return for_classes(probabilities, labels, self.sample.weights[held], self.members)

    def _held_out(
        self, snapshots: Sequence[Snapshot], most: int, measure: Callable[[Any, np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Some rows' positions, and a measure of each by the networks that held it out, as rounds x rows."""
        dataset, encoder = self.bundle.dataset, self.encoder
        factor, remaining = _factor(snapshots), iter(snapshots)
        held = np.sort(np.concatenate([validation for _, validation in self.rounds[0]]))
        held, rounds = held[:: math.ceil(len(held) / most)], []
        for folds in self.rounds:
            places, values = [], []
            for (_, validation), snapshot in zip(folds, remaining, strict=False):
                if not len(own := np.intersect1d(held, validation)):
                    continue
                rows = self.sample.rows[own]
                if (predictive := snapshot.model.predict(encoder.kept_inputs(dataset.inputs[rows]))) is None:
                    raise self._failure("Some of its predictions are not finite.")
                predictive = predictive.affine(encoder.target_scale, encoder.target_mean).scale_noise(factor)
                predictive = with_density(predictive).floor_noise(encoder.noise_floor)
                values.append(measure(predictive, dataset.targets[rows]))
                places.append(own)
            rounds.append(np.concatenate(values)[np.argsort(np.concatenate(places))])
        return held, np.array(rounds)


def _factor(snapshots: Sequence[Snapshot]) -> float:
    """On the noise: the geometric mean of those that suit the folds."""
    return math.exp(np.mean([math.log((one.check and one.check.noise_factor) or 1) for one in snapshots]))
