"""A cell's pool: its final model, mixed with the search's best few trials as they were at their best validations.

It takes no more training. Its trials are chosen and calibrated on the validation rows. The final model has been trained
on those, so there the best trial stands in for it.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from analysis.distributions.pooling import kind_of, mixed
from analysis.distributions.predictive import Predictive
from analysis.metrics import METRICS, score
from benchmark.presets import Sizes
from benchmark.protocol import Pooling
from benchmark.store.journal import Checkpoint, Entry, SearchStore, best_entries
from benchmark.store.scores import POOLED
from benchmark.training.learner import State
from benchmark.training.train import FinalModel, Trained, TrialData, TrialId, noise_margin, validate_parts

_AS_TRAINED = [name for name, metric in METRICS.items() if metric.stage == "as trained"]


class BestTrials:
    """Keeps the final states of a search's best few trials.

    Scores only rise, so a trial that has once dropped out can only return with a new state.
    """

    def __init__(self, store: SearchStore, count: int, journal: Iterable[Entry]) -> None:
        self._store, self._count = store, count
        self.entries = best_entries(journal, count)

    def to_beat(self, trial: TrialId) -> float:
        """Give the score above which this trial's state is wanted."""
        if not self._count:
            return math.inf
        last = self.entries[-1].score if len(self.entries) == self._count else -math.inf
        return next((entry.score for entry in self.entries if entry.id == trial), last)

    def add(self, entry: Entry, stops: Sequence[Trained]) -> None:
        """Save a trial's state at its best validation, if that is among these stops and puts it among the best."""
        self.entries = best_entries([*self.entries, entry], self._count)
        for stop in stops:
            if stop.best_state is not None and entry in self.entries:
                self._store.save((entry.id, stop.step), stop.best_state)

    def prune(self) -> None:
        self._store.keep_only(map(_checkpoint, self.entries))

    def state(self, entry: Entry) -> State:
        return self._store.load(_checkpoint(entry))


def _checkpoint(entry: Entry) -> Checkpoint:
    return entry.id, entry.best_step or 0


class Member(NamedTuple):
    """A model's prediction of the test inputs, and the factor that its own noise needs."""

    test: Predictive
    noise_factor: float


@dataclass(frozen=True, eq=False)
class Pool:
    """A pool's members have equal weights. Its noise factor applies on top of their own."""

    members: tuple[Member, ...] = ()
    noise_factor: float = 1.0
    temperature: float | None = None

    def affine(self, scale: float, shift: float) -> "Pool":
        members = (Member(each.test.affine(scale, shift), each.noise_factor) for each in self.members)
        return replace(self, members=tuple(members))

    def around(self, final: Member) -> "Pool":
        """Put the final model first, and leave out any member that cannot be mixed with it."""
        alike = (each for each in self.members if kind_of(each.test) == kind_of(final.test))
        return replace(self, members=(final, *alike))

    def scores(self, targets: np.ndarray, resolution: float, rules: Pooling) -> dict[str, float]:
        """Give every metric, under the name of its column."""
        calibrated = _mixed([each.test.scale_noise(each.noise_factor) for each in self.members], rules)
        others = [name for name in METRICS if name not in _AS_TRAINED]
        scores = score(calibrated, targets, self.noise_factor, resolution, self.temperature, others)
        del calibrated  # so that only one mixture of all test rows is held at a time
        if self.members[0].test.task == "regression":
            as_trained = _mixed([each.test for each in self.members], rules)
            scores |= score(as_trained, targets, resolution=resolution, names=_AS_TRAINED)
        return {POOLED + name: value for name, value in scores.items()}


def trial_draws(sizes: Sizes, rules: Pooling) -> int:
    """Give the draws with which each of a pool's trials predicts. Together they have as many as a final model."""
    return max(2, sizes.draws // rules.trials)


def choose_pool(trials: Sequence[FinalModel], data: TrialData) -> Pool:
    """Choose among these trials, of which the best is first, and predict the test inputs with those chosen.

    Each joins in its turn, unless the pool would then fit the validation rows worse than the best trial does alone.
    """
    setup, rules = trials[0].setup, trials[0].setup.protocol.pooling
    draws = trial_draws(setup.sizes, rules)
    held_out: dict[FinalModel, list[Predictive]] = {}
    for trial in trials:
        parts = trial.held_out(data, draws)
        if parts:
            held_out[trial] = [part.scale_noise(trial.noise_factor) for part in parts]
    if not held_out:
        return Pool()
    best, *others = held_out

    def validated(chosen: Sequence[FinalModel]) -> Trained:
        by_part = zip(*(held_out[trial] for trial in (best, *chosen)), strict=True)
        return validate_parts([_mixed(each, rules) for each in by_part], data, 0, setup)

    chosen = [best]
    alone = fitted = validated(chosen)
    for trial in others:
        if kind_of(held_out[trial][0]) == kind_of(held_out[best][0]):
            joined = validated([*chosen, trial])
            if joined.merit > alone.merit:
                chosen, fitted = [*chosen, trial], joined

    members, margin = [], noise_margin(setup, data)
    for trial in chosen:
        test = trial.calibrated(data.validation).predict(np.asarray(data.test_inputs), draws)
        if test is not None:
            members.append(Member(test, trial.noise_factor * margin))
    return Pool(tuple(members), fitted.noise_factor or 1.0, fitted.temperature)


def _mixed(predictions: Sequence[Predictive], rules: Pooling) -> Predictive:
    """Mix a final model's prediction, which comes first, with those of trials."""
    final, *others = predictions
    return mixed([*[final] * rules.final_weight, *others], rules.draws)
