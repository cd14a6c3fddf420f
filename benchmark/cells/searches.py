"""One method's searches on a bundle of splits, advanced together so that their trials share cohorts."""

import contextlib
import functools
import math
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from benchmark.cells.trials import Check, Outcome, TrainTrials, Trial, better
from benchmark.execution.executor import WorkItem
from benchmark.learners.recipes import Recipe
from benchmark.learners.setup import Setup
from benchmark.seeds import derive_seed
from benchmark.store.journal import Entry, append_entry, read_journal, repair_journal
from benchmark.store.search_files import LostCheckpointError, SearchFiles
from benchmark.tuners.bohb import Proposal, TrialId, search
from methods.problem import Config

T = TypeVar("T")


def run_searches(
    setups: Mapping[int, Setup],
    data: Any,
    seed: int,
    files: Mapping[int, SearchFiles],
    on_steps: Callable[[int, bool], None],
    given: Mapping[int, Config] | None = None,
) -> Generator[list[WorkItem], None, dict[int, list[Entry]]]:
    """Yields the tasks of a search for each split, and returns their journals.

    `data` is each split's `SearchData`, from `Executor.share`. `on_steps` hears of steps, and whether they were new.
    """
    try:
        journals = yield from _Searches(setups, data, seed, files, on_steps).run(given or {})
    except LostCheckpointError:
        # Cohort mates share their noise, so only starting the bundle afresh gives the scores of an unbroken run.
        for each in files.values():
            each.journal.unlink(missing_ok=True)
        journals = yield from _Searches(setups, data, seed, files, on_steps).run(given or {})
    for each in files.values():
        each.drop_checkpoints()
    return journals


def trial_seed(seed: int, recipe: Recipe, split: int, *trial: int) -> int:
    """The data set's name is left out, so that a file's scores do not depend on what it is called."""
    return derive_seed(seed, recipe.name, split, *trial)


@dataclass(frozen=True)
class _Asked:
    split: int
    order: int
    proposal: Proposal
    previous: Entry | None

    @property
    def start(self) -> int:
        return self.previous.budget if self.previous else 0


class _Searches:
    """The searches of a bundle, advanced together a wave at a time. Journalled trials are replayed."""

    def __init__(
        self,
        setups: Mapping[int, Setup],
        data: Any,
        seed: int,
        files: Mapping[int, SearchFiles],
        on_steps: Callable[[int, bool], None],
    ) -> None:
        self.setups, self.data, self.seed, self.files, self.on_steps = setups, data, seed, files, on_steps
        self.common = next(iter(setups.values()))  # they differ at most in their numbers of rows and features
        self.recipe = self.common.recipe
        for each in files.values():
            repair_journal(each.journal)
        self.entries = {s: {entry.order: entry for entry in read_journal(files[s].journal)} for s in setups}

    def run(self, given: Mapping[int, Config]) -> Generator[list[WorkItem], None, dict[int, list[Entry]]]:
        sizes = self.common.sizes
        space = self.recipe.space(self.common.problem.task, sizes.max_depth)
        searches = {
            s: search(space, sizes, trial_seed(self.seed, self.recipe, s), self._known(s), given.get(s))
            for s in self.setups
        }
        waves = {split: next(searches[split]) for split in self.setups}
        told: dict[int, list[Entry]] = {split: [] for split in self.setups}
        while waves:
            asked = []
            for split, wave in waves.items():
                latest = {entry.id: entry for entry in told[split] if self.common.continues}
                asked += [
                    _Asked(split, len(told[split]) + i, p, latest.get(p.id)) for i, p in enumerate(wave)
                ]
            yield self._tasks(asked)

            for split, wave in list(waves.items()):
                entries = [self.entries[split][len(told[split]) + i] for i in range(len(wave))]
                told[split] += entries
                del waves[split]
                with contextlib.suppress(StopIteration):
                    waves[split] = searches[split].send([_loss(entry) for entry in entries])
        return told

    def _known(self, split: int) -> dict[TrialId, Proposal]:
        return {e.id: Proposal(e.id, e.config, e.budget, e.model_based) for e in self.entries[split].values()}

    def _tasks(self, asked: Sequence[_Asked]) -> list[WorkItem]:
        """A task for each cohort with a trial left to do. It runs whole, since its trials share their noise."""

        def depth(each: _Asked) -> tuple[float, float]:
            config = each.proposal.config
            inferred = each.previous.depth if each.previous and "depth" not in config else None
            return inferred or 0.0, self.recipe.cost(config)

        tasks = []
        deepest_first = sorted(asked, key=depth, reverse=True)
        for start in sorted({each.start for each in asked}):
            group = [each for each in deepest_first if each.start == start]
            for setup, cohort in cohorts(group, lambda each: self.setups[each.split]):
                known = [self.entries[each.split].get(each.order) for each in cohort]
                self.on_steps(sum(entry.steps for entry in known if entry), False)
                if not all(known):
                    work = TrainTrials(
                        setup, tuple(map(self._trial, cohort)), start, cohort[0].proposal.budget
                    )
                    tasks.append(
                        WorkItem(work, self.data, functools.partial(self._record, cohort), self.recipe.name)
                    )
        if tasks and any(each.previous for each in asked):
            self._prune(asked)
        return tasks

    def _trial(self, asked: _Asked) -> Trial:
        proposal = asked.proposal
        state = self.files[asked.split].load((proposal.id, asked.start)) if asked.previous else None
        seed = trial_seed(self.seed, self.recipe, asked.split, *proposal.id)
        return Trial(asked.split, proposal.config, seed, state)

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
                validation_ll=best.validation_ll if best else None,
                best_step=best.step if best else None,
                typical_noise=best.typical_noise if best else None,
                depth=outcome.depth if math.isfinite(outcome.depth) else None,
                steps=(proposal.budget - asked.start) * self.recipe.members,
                seconds=outcome.seconds,
                accuracy=best.accuracy if best else None,
            )
            append_entry(files.journal, entry)
            self.entries[asked.split][asked.order] = entry
            self.on_steps(entry.steps, True)


def best_entry(journal: Sequence[Entry]) -> Entry | None:
    """The trial with the best validation score at any budget."""
    return min((entry for entry in journal if entry.validation_ll is not None), key=_loss, default=None)


def cohorts(items: Sequence[T], setup_of: Callable[[T], Setup]) -> Iterator[tuple[Setup, list[T]]]:
    """Cut items of equal setup, in their order, into the fewest cohorts of nearly equal size."""
    groups: dict[Setup, list[T]] = {}
    for item in items:
        groups.setdefault(setup_of(item), []).append(item)
    for setup, group in groups.items():
        for part in np.array_split(np.arange(len(group)), math.ceil(len(group) / setup.cohort_trials)):
            yield setup, [group[i] for i in part]


def _loss(entry: Entry) -> float:
    check = _check(entry)
    return -check.score if check else math.nan


def _check(entry: Entry | None) -> Check | None:
    if entry is None or entry.best_step is None or entry.validation_ll is None:
        return None
    return Check(entry.best_step, entry.validation_ll, entry.typical_noise, entry.accuracy)
