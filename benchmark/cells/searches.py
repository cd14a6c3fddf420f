"""One method's searches on a bundle of splits, advanced together so that their trials share cohorts."""

import contextlib
import copy
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from benchmark.cells.trials import Check, Outcome, TrainTrials, Trial, better
from benchmark.errors import InputError
from benchmark.execution.driver import Desk
from benchmark.execution.executor import WorkItem
from benchmark.execution.scheduler import Work
from benchmark.seeds import derive_seed
from benchmark.store.journal import Entry
from benchmark.store.search_files import LostCheckpointError, SearchStore
from benchmark.training.setup import Setup
from benchmark.tuners.asking import Waves
from benchmark.tuners.search import Proposal, Search
from benchmark.tuners.tuner import Tuner, resolve_tuner
from methods.core.problem import Config

T = TypeVar("T")


def trial_seed(setup: Setup, split: int, *trial: int) -> int:
    """The data set's name is left out, so that a file's scores do not depend on what it is called."""
    return derive_seed(setup.conditions.seed, setup.recipe.family, split, *trial)


@dataclass(frozen=True)
class _Asked:
    split: int
    order: int
    proposal: Proposal
    previous: Entry | None

    @property
    def start(self) -> int:
        return self.previous.budget if self.previous else 0


@dataclass(eq=False)
class Searches:
    """A search for each split, advanced together a wave at a time. Journalled trials are replayed."""

    setups: Mapping[int, Setup]
    """By split. They differ at most in their numbers of rows and features."""
    data: Any
    """Each split's `SearchData`, from `Executor.share`."""
    files: Mapping[int, SearchStore]
    desk: Desk
    tuner: Tuner = field(default_factory=resolve_tuner)
    settled: Mapping[int, Config | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.common = next(iter(self.setups.values()))
        self.recipe = self.common.recipe

    def run(self) -> Work[dict[int, list[Entry]]]:
        """Returns the journals."""
        try:
            journals = yield from self._run()
        except LostCheckpointError as error:
            for (
                each
            ) in self.files.values():  # all of them, so that their cohorts are those of an unbroken run
                each.start_again(f"cannot go on without the checkpoint {error}")
            journals = yield from self._run()
        for each in self.files.values():
            each.drop_checkpoints()
        return journals

    def _run(self) -> Work[dict[int, list[Entry]]]:
        self.begin()
        searches = {split: self._search(split) for split in self.setups}
        waves = {split: next(searches[split]) for split in self.setups}
        while waves:
            for split, entries in (yield from self.train(waves)).items():
                del waves[split]
                with contextlib.suppress(StopIteration):
                    waves[split] = searches[split].send(list(map(score_of, entries)))
        for split, told in self.told.items():
            if len(told) < len(self.entries[split]):
                raise self._strayed(split, "ends before the last trial")
        return self.told

    def begin(self) -> None:
        self.entries = {s: {e.order: e for e in self.files[s].entries()} for s in self.setups}
        self.told: dict[int, list[Entry]] = {split: [] for split in self.setups}

    def train(self, waves: Mapping[int, Sequence[Proposal]]) -> Work[dict[int, list[Entry]]]:
        """One wave of each of these splits."""
        asked = []
        for split, wave in waves.items():
            latest = {entry.id: entry for entry in self.told[split] if self.common.continues}
            asked += [
                _Asked(split, len(self.told[split]) + i, p, latest.get(p.id)) for i, p in enumerate(wave)
            ]
        yield self._work(asked)
        done = {split: [self.entries[split][e.order] for e in asked if e.split == split] for split in waves}
        for split, entries in done.items():
            self.told[split] += entries
        return done

    def _search(self, split: int) -> Waves:
        setup, entries = self.setups[split], self.entries[split].values()
        known = {e.id: Proposal(e.id, e.config, e.budget, e.model_based) for e in entries}
        space, seed = copy.deepcopy(setup.space()), trial_seed(setup, split)
        search = Search(space, setup.sizes, seed, setup.protocol, known, self.settled.get(split))
        if not space:  # there is nothing to search
            return resolve_tuner("default").search(replace(search, settled={}))
        return self.tuner.search(search)

    def _work(self, asked: Sequence[_Asked]) -> list[WorkItem]:
        """An item for each cohort with a trial left to do. It runs whole, since its size can affect rounding."""

        def depth(each: _Asked) -> tuple[float, float]:
            config = each.proposal.config
            inferred = each.previous.depth if each.previous and "depth" not in config else None
            return inferred or 0.0, self.recipe.cost(config)

        items = []
        deepest_first = sorted(asked, key=depth, reverse=True)
        for start, budget in sorted({(each.start, each.proposal.budget) for each in asked}):
            group = [each for each in deepest_first if (each.start, each.proposal.budget) == (start, budget)]
            for setup, cohort in cohorts(group, lambda each: self.setups[each.split]):
                known = list(map(self._replayed, cohort))
                self.desk.on_steps(sum(entry.steps for entry in known if entry), False)
                if not all(known):
                    work = TrainTrials(setup, tuple(map(self._trial, cohort)), start, budget)
                    items.append(
                        WorkItem(work, self.data, functools.partial(self._record, cohort), self.recipe.name)
                    )
        if items and self.tuner.traits.abandons and any(each.previous for each in asked):
            self._prune(asked)
        return items

    def _replayed(self, asked: _Asked) -> Entry | None:
        entry, proposal = self.entries[asked.split].get(asked.order), asked.proposal
        if entry and (entry.id, entry.budget, entry.config) != (
            proposal.id,
            proposal.budget,
            proposal.config,
        ):
            raise self._strayed(asked.split, f"asks for another trial {asked.order} than the one")
        return entry

    def _strayed(self, split: int, how: str) -> InputError:
        return InputError(
            f"The tuner {self.tuner.name} {how} in {self.files[split]}, so its search cannot be replayed. What it asks "
            "for must follow from its seed and its scores alone; move that file away to start the search again."
        )

    def _trial(self, asked: _Asked) -> Trial:
        proposal = asked.proposal
        state = self.files[asked.split].load((proposal.id, asked.start)) if asked.previous else None
        return Trial(asked.split, proposal.config, trial_seed(self.common, asked.split, *proposal.id), state)

    def _prune(self, rung: Sequence[_Asked]) -> None:
        """Delete the checkpoints of the trials that were not promoted to this rung."""
        for split, files in self.files.items():
            promoted = [each for each in rung if each.split == split]
            files.keep_only(
                (e.proposal.id, budget) for e in promoted for budget in (e.start, e.proposal.budget)
            )

    def _record(self, cohort: Sequence[_Asked], outcomes: Sequence[Outcome]) -> None:
        for asked, outcome in zip(cohort, outcomes, strict=True):
            proposal, files = asked.proposal, self.files[asked.split]
            if asked.order in self.entries[asked.split]:
                continue
            if outcome.state is not None:  # before the journal, which vouches for it
                files.save((proposal.id, proposal.budget), outcome.state)
            best = better(_check(asked.previous), outcome.best)
            entry = Entry(
                order=asked.order,
                id=proposal.id,
                budget=proposal.budget,
                config=proposal.config,
                model_based=proposal.model_based,
                validation_ll=best.merit if best and best.has_density else None,
                validation_crps=math.exp(-best.merit) if best and not best.has_density else None,
                noise_factor=best.noise_factor if best else None,
                best_step=best.step if best else None,
                typical_noise=best.typical_noise if best else None,
                depth=outcome.depth if math.isfinite(outcome.depth) else None,
                steps=(proposal.budget - asked.start) * self.recipe.members,
                seconds=outcome.seconds,
                accuracy=best.accuracy if best else None,
            )
            files.append(entry)
            self.entries[asked.split][asked.order] = entry
            self.desk.on_steps(entry.steps, True)


def best_entry(journal: Sequence[Entry]) -> Entry | None:
    """The trial with the best validation score at any budget."""
    return max((entry for entry in journal if entry.merit is not None), key=score_of, default=None)


def cohorts(items: Sequence[T], setup_of: Callable[[T], Setup]) -> Iterator[tuple[Setup, list[T]]]:
    """Cut items of equal setup, in their order, into the fewest cohorts of nearly equal size."""
    groups: dict[Setup, list[T]] = {}
    for item in items:
        groups.setdefault(setup_of(item), []).append(item)
    for setup, group in groups.items():
        for part in np.array_split(np.arange(len(group)), math.ceil(len(group) / setup.cohort_trials)):
            yield setup, [group[i] for i in part]


def score_of(entry: Entry) -> float:
    check = _check(entry)
    return check.score if check else math.nan


def _check(entry: Entry | None) -> Check | None:
    if entry is None or entry.best_step is None or entry.merit is None:
        return None
    return Check(
        entry.best_step,
        entry.merit,
        entry.typical_noise,
        entry.accuracy,
        not entry.validation_crps,
        entry.noise_factor,
    )
