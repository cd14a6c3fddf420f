"""The trials of one search: each is trained, validated and journalled, or else replayed from the journal."""

import functools
import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from benchmark.execution.driver import TrialTask
from benchmark.execution.executor import Task
from benchmark.execution.scheduler import Job
from benchmark.protocol import derive_seed
from benchmark.runs.pool import BestTrials
from benchmark.store.journal import (
    Entry,
    SearchMemory,
    SearchStore,
)
from benchmark.training.learner import Network
from benchmark.training.setup import Setup
from benchmark.training.train import (
    FinalModel,
    Train,
    Trained,
    Trial,
    TrialData,
)


class StrayedError(Exception):
    """A resumed search does not ask for what its journal holds."""


class Trials:
    """Trains, validates and journals the trials of one search. Those that are in its store are replayed."""

    def __init__(
        self,
        setup: Setup,
        data: TrialData,
        store: SearchStore,
        split: int = 0,
        key: Hashable = None,
        pools: bool = False,
    ) -> None:
        """`key` names the data, so that workers can keep it for other methods. `pools` keeps the best models."""
        self.setup, self.store, self.split = setup, store, split
        self._data, self._key = data, key
        self.stored = {entry.order: entry for entry in store.entries()}
        self.journal: list[Entry] = []
        self._resumed = set(self.stored)
        # The state of a method that fits itself is a copy of the rows, so it is not written.
        best = store.best if pools and setup.continues else SearchMemory()
        self._best = BestTrials(best, setup.protocol.pooling.trials if pools else 0, self.stored.values())

    def evaluate(self, wave: Sequence[Trial], prune: bool = False) -> Job[list[float]]:
        """Give each trial's best validation score so far. With `prune`, a promotion drops all other checkpoints."""
        latest = {entry.id: entry for entry in self.journal if self.setup.continues}
        orders = range(len(self.journal), len(self.journal) + len(wave))
        wave = [replace(trial, to_beat=self._best.to_beat(trial.id)) for trial in wave]
        tasks = [self._task(order, t, latest.get(t.id)) for order, t in zip(orders, wave, strict=True)]
        if prune and any(task.start for task in tasks) and not all(task.replayed for task in tasks):
            self.store.keep_only((t.trial.id, step) for t in tasks for step in (t.start, t.trial.budget))
        yield list(tasks)
        self._best.prune()
        self.journal += [self.stored[order] for order in orders]
        return [self.stored[order].score for order in orders]

    def best_models(self) -> Job[list[FinalModel]]:
        """Give the best few trials as they were at their best validations, in falling order.

        If a method fits itself, those from before the search was resumed are fitted again.
        """
        again = [each for each in self._best.entries if each.order in self._resumed]
        if again and not self.setup.continues:
            yield list(map(self._task_again, again))
        models = []
        for entry in self._best.entries:
            network = Network(entry.config, trial_seed(self.setup, self.split, *entry.id))
            models.append(FinalModel(self.setup, network, self._best.state(entry), entry.noise_factor or 1.0))
        return models

    def _task(self, order: int, trial: Trial, previous: Entry | None) -> TrialTask:
        setup, stored = self.setup, self.stored.get(order)
        if stored and (stored.id, stored.budget, stored.config) != (trial.id, trial.budget, trial.config):
            raise StrayedError(f"asks for another trial {order} than the one")
        start = previous.budget if previous else 0
        trial = replace(trial, seed=trial_seed(setup, self.split, *trial.id), split=self.split)
        stops = validation_stops(setup, start, trial.budget, len(self._data.validation.targets))
        may_continue = setup.continues and trial.budget < setup.sizes.budgets[-1]
        return TrialTask(
            Train(setup, (trial,), stops, setup.sizes.validation_draws, keeps_states=may_continue),
            self._data,
            done=functools.partial(self._record, order, trial, previous),
            key=self._key,
            replayed=stored is not None,
            start=start,
            read_state=functools.partial(self.store.load, (trial.id, start)) if previous else None,
            depth=(previous.depth or 0.0) if previous and "depth" not in trial.config else 0.0,
        )

    def _task_again(self, entry: Entry) -> Task:
        task = self._task(entry.order, Trial(entry.config, entry.budget, entry.id, to_beat=-math.inf), None)
        return replace(task, replayed=False, done=functools.partial(self._best.add, entry))

    def _record(self, order: int, trial: Trial, previous: Entry | None, stops: Sequence[Trained]) -> None:
        """Write a trial's line in the journal, with the best of its validations in this rung and those before."""
        last = stops[-1]
        start = previous.budget if previous else 0
        if last.state is not None:  # before the journal, which vouches for it
            self.store.save((trial.id, trial.budget), last.state)
        scored = [each for each in (*_validated(previous), *stops) if not each.failed]
        best = max(scored, key=lambda each: each.score, default=None)
        self.stored[order] = Entry(
            order=order,
            id=trial.id,
            budget=trial.budget,
            config=dict(trial.config),
            model_based=trial.model_based,
            validation_ll=best.merit if best and best.has_density else None,
            validation_crps=math.exp(-best.merit) if best and not best.has_density else None,
            noise_factor=best.noise_factor if best else None,
            temperature=best.temperature if best else None,
            best_step=best.step if best else None,
            typical_noise=best.typical_noise if best else None,
            accuracy=best.accuracy if best else None,
            depth=last.structure.depth if math.isfinite(last.structure.depth) else None,
            steps=(trial.budget - start) * self.setup.recipe.members,
            seconds=last.seconds,
            refusal=last.structure.refusal,
        )
        self._best.add(self.stored[order], stops)
        self.store.append(self.stored[order])


def _validated(entry: Entry | None) -> list[Trained]:
    """Give the validation that an entry records, if it has one."""
    if entry is None or entry.best_step is None or entry.merit is None:
        return []
    best = Trained(entry.best_step, entry.merit, entry.typical_noise, entry.accuracy)
    best = replace(best, temperature=entry.temperature)
    return [replace(best, has_density=not entry.validation_crps, noise_factor=entry.noise_factor)]


def trial_seed(setup: Setup, split: int, *trial: int) -> int:
    """The data set's name is left out, so that a file's scores do not depend on what it is called."""
    return derive_seed(setup.conditions.seed, setup.recipe.family, split, *trial)


def validation_stops(setup: Setup, start: int, budget: int, validation_rows: int) -> tuple[int, ...]:
    """Space a rung's validations evenly in log time. A method may only forgo the early ones."""
    if not setup.continues:
        return (budget,)
    sizes, validation = setup.sizes, setup.protocol.validation
    training = 3 * (budget - start) * sizes.batch_size  # a backward pass costs two forward ones
    affordable = int(validation.cost_share * training / (validation_rows * sizes.validation_draws))
    checks = min(max(affordable, 1), validation.max_checks)
    stops = np.geomspace(start or budget * validation.earliest, budget, checks + 1)[1:]
    first = min(max(start + 1, setup.recipe.settling_steps), budget)
    return tuple(sorted({max(first, round(stop)) for stop in stops.tolist()}))
