"""One method on a block of splits of one data set: a search for each split, then the final models."""

import contextlib
import functools
import math
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from benchmark.data.dataset import Dataset
from benchmark.data.encoding import Encoder
from benchmark.execution.executor import Executor, Task
from benchmark.presets import Sizes
from benchmark.recipes import Recipe
from benchmark.seeds import derive_seed
from benchmark.store.journal import Entry, append_entry, read_journal, repair_journal
from benchmark.store.search_files import LostCheckpointError, SearchFiles
from benchmark.training.learner import Rows
from benchmark.training.setup import Setup
from benchmark.tuning.bohb import Proposal, TrialId, search
from benchmark.tuning.final import FinalData, Retrained, TrainWinners, Winner
from benchmark.tuning.trials import Check, Outcome, SearchData, TrainTrials, Trial, better
from methods.problem import Problem

T = TypeVar("T")

MAX_VALIDATION_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Tuned:
    """A finished cell, not yet scored. All but the journal is None if every trial failed."""

    split: int
    journal: list[Entry]
    winner: Entry | None = None
    final_steps: int = 0
    encoder: Encoder | None = None
    retrained: Retrained | None = None


@dataclass(frozen=True, eq=False)
class Block:
    """Cells whose networks share cohorts. What a cohort holds follows from these fields alone."""

    dataset: Dataset
    splits: tuple[int, ...]
    recipe: Recipe
    sizes: Sizes
    seed: int
    device: str

    @property
    def search_steps(self) -> int:
        """Summed over all its networks."""
        return len(self.splits) * self.recipe.members * self.sizes.search_steps

    def setup(self, rows: Rows) -> Setup:
        dataset, sizes = self.dataset, self.sizes
        shape = rows.inputs.shape
        problem = Problem(
            dataset.task, shape[1:], len(dataset.classes), shape[0], sizes.width, sizes.max_depth
        )
        return Setup(self.recipe, problem, sizes, self.device)

    def search_data(self, split: int, limit: int | None = None) -> SearchData:
        """With a `limit`, only that many rows to fit on: enough to time a method."""
        fit = self.dataset.splits[split].fit[:limit]
        encoder = Encoder.fit(self.dataset, fit)
        validation = self.encode(encoder, self.validation_rows(split))
        return SearchData(self.encode(encoder, fit), validation, encoder.target_scale)

    def validation_rows(self, split: int) -> np.ndarray:
        """All of them, or of a very large table an evenly spaced sample: scoring them would dwarf the training."""
        rows = self.dataset.splits[split].validation
        return rows[:: math.ceil(len(rows) / MAX_VALIDATION_ROWS)]

    def encode(self, encoder: Encoder, rows: np.ndarray) -> Rows:
        return Rows(encoder.inputs(self.dataset.inputs[rows]), encoder.targets(self.dataset.targets[rows]))

    def seed_for(self, split: int, *key: int) -> int:
        """The data set's name is left out, so that a file's scores do not depend on what it is called."""
        return derive_seed(self.seed, self.recipe.name, split, *key)


def tune(
    block: Block, files: Mapping[int, SearchFiles], executor: Executor, on_steps: Callable[[int, bool], None]
) -> Generator[list[Task], None, list[Tuned]]:
    """Yields the tasks of the whole protocol. `on_steps` hears of search steps, and whether they were new."""
    try:
        journals = yield from _Searches(block, files, executor, on_steps).run()
    except LostCheckpointError:
        # Cohort mates share their noise, so only starting the block afresh gives the scores of an unbroken run.
        for each in files.values():
            each.journal.unlink(missing_ok=True)
        journals = yield from _Searches(block, files, executor, on_steps).run()
    for each in files.values():
        each.drop_checkpoints()
    return (yield from _retrain(block, journals, executor))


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
    """The searches of a block, advanced together a wave at a time. Journalled trials are replayed."""

    def __init__(
        self,
        block: Block,
        files: Mapping[int, SearchFiles],
        executor: Executor,
        on_steps: Callable[[int, bool], None],
    ) -> None:
        self.block, self.files, self.on_steps = block, files, on_steps
        data = {split: block.search_data(split) for split in block.splits}
        self.setups = {split: block.setup(data[split].fit) for split in block.splits}
        self.data = executor.share(data)
        for each in files.values():
            repair_journal(each.journal)
        self.entries = {
            s: {entry.order: entry for entry in read_journal(files[s].journal)} for s in block.splits
        }

    def run(self) -> Generator[list[Task], None, dict[int, list[Entry]]]:
        block = self.block
        space = block.recipe.space(block.dataset.task, block.sizes.max_depth)
        searches = {s: search(space, block.sizes, block.seed_for(s), self._known(s)) for s in block.splits}
        waves = {split: next(searches[split]) for split in block.splits}
        told: dict[int, list[Entry]] = {split: [] for split in block.splits}
        while waves:
            asked = []
            for split, wave in waves.items():
                latest = {entry.id: entry for entry in told[split]}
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

    def _tasks(self, asked: Sequence[_Asked]) -> list[Task]:
        """A task for each cohort with a trial left to do. It runs whole, since its trials share their noise."""
        recipe = self.block.recipe

        def depth(each: _Asked) -> tuple[float, float]:
            config = each.proposal.config
            inferred = each.previous.depth if each.previous and "depth" not in config else None
            return inferred or 0.0, recipe.cost(config)

        tasks = []
        deepest_first = sorted(asked, key=depth, reverse=True)
        for start in sorted({each.start for each in asked}):
            group = [each for each in deepest_first if each.start == start]
            for setup, cohort in _cohorts(group, lambda each: self.setups[each.split]):
                known = [self.entries[each.split].get(each.order) for each in cohort]
                self.on_steps(sum(entry.steps for entry in known if entry), False)
                if not all(known):
                    work = TrainTrials(
                        setup, tuple(map(self._trial, cohort)), start, cohort[0].proposal.budget
                    )
                    tasks.append(Task(work, self.data, functools.partial(self._record, cohort)))
        if tasks and any(each.previous for each in asked):
            self._prune(asked)
        return tasks

    def _trial(self, asked: _Asked) -> Trial:
        proposal = asked.proposal
        state = self.files[asked.split].load((proposal.id, asked.start)) if asked.previous else None
        return Trial(asked.split, proposal.config, self.block.seed_for(asked.split, *proposal.id), state)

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
                steps=(proposal.budget - asked.start) * self.block.recipe.members,
                seconds=outcome.seconds,
            )
            append_entry(files.journal, entry)
            self.entries[asked.split][asked.order] = entry
            self.on_steps(entry.steps, True)


def _retrain(
    block: Block, journals: Mapping[int, list[Entry]], executor: Executor
) -> Generator[list[Task], None, list[Tuned]]:
    """Train each winner for the number of epochs that validation chose, now over all training rows."""
    dataset = block.dataset
    cells, winners, data = {}, [], {}
    for split, journal in journals.items():
        entry, rows = best_entry(journal), dataset.splits[split]
        check = _check(entry)
        if entry is None or check is None:
            cells[split] = Tuned(split, journal)
            continue
        encoder = Encoder.fit(dataset, rows.train)
        steps = round(check.step * len(rows.train) / len(rows.fit))
        cells[split] = Tuned(split, journal, entry, steps, encoder)
        winners.append(
            Winner(
                split,
                entry.config,
                block.seed_for(split, *entry.id),
                steps,
                check.validation_ll,
                check.typical_noise,
            )
        )
        data[split] = FinalData(
            train=block.encode(encoder, rows.train),
            validation=block.encode(encoder, block.validation_rows(split)),
            target_scale=encoder.target_scale,
            test_inputs=encoder.inputs(dataset.inputs[rows.test]),
        )

    def record(cohort: Sequence[Winner], results: Sequence[Retrained]) -> None:
        for winner, retrained in zip(cohort, results, strict=True):
            cells[winner.split] = replace(cells[winner.split], retrained=retrained)

    shared = executor.share(data)
    winners.sort(key=lambda winner: block.recipe.cost(winner.config), reverse=True)
    yield [
        Task(TrainWinners(setup, tuple(cohort)), shared, functools.partial(record, cohort))
        for setup, cohort in _cohorts(winners, lambda winner: block.setup(data[winner.split].train))
    ]
    return list(cells.values())


def best_entry(journal: Sequence[Entry]) -> Entry | None:
    """The trial with the best validation score at any budget."""
    return min((entry for entry in journal if entry.validation_ll is not None), key=_loss, default=None)


def _cohorts(items: Sequence[T], setup_of: Callable[[T], Setup]) -> Iterator[tuple[Setup, list[T]]]:
    """Cut items of equal setup, in their order, into the fewest cohorts of nearly equal size."""
    groups: dict[Setup, list[T]] = {}
    for item in items:
        groups.setdefault(setup_of(item), []).append(item)
    for setup, group in groups.items():
        for part in np.array_split(np.arange(len(group)), math.ceil(len(group) / setup.cohort_trials)):
            yield setup, [group[i] for i in part]


def _loss(entry: Entry) -> float:
    return math.nan if entry.validation_ll is None else -entry.validation_ll


def _check(entry: Entry | None) -> Check | None:
    if entry is None or entry.best_step is None or entry.validation_ll is None:
        return None
    return Check(entry.best_step, entry.validation_ll, entry.typical_noise)
