"""The one driver. Runs, studies and models each hand it jobs, and only those jobs write files.

A job is a generator that yields the tasks that it waits for. `together` batches the trials of several jobs, `drive`
places tasks on workers, and `run_here` does them one after another in this process.
"""

import functools
import math
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from benchmark.errors import MethodError
from benchmark.execution.executor import Executor, Task
from benchmark.execution.scheduler import Job, schedule
from benchmark.execution.workers import Workers
from benchmark.terminal import duration
from benchmark.training.learner import State
from benchmark.training.setup import Setup
from benchmark.training.train import Train, Trained, Trial, TrialData

T = TypeVar("T")
_LINE_SECONDS = 30
_SETTLED = 0.05  # the share of the work after which its own pace is a better guide than the estimate


@dataclass(frozen=True, eq=False)
class TrialTask(Task):
    """The training of one trial, which `together` puts into a cohort. `done` gets its `Trained` at each stop."""

    work: Train
    data: TrialData
    start: int = 0
    read_state: Callable[[], State] | None = None
    """Reads its state at `start`, which is needed only if its cohort runs."""
    depth: float = 0.0
    """The depth that it has inferred so far."""

    @property
    def trial(self) -> Trial:
        return self.work.trials[0]

    @property
    def new_steps(self) -> int:
        return (self.trial.budget - self.start) * self.work.setup.recipe.members


class MethodTask(Task):
    """A task that runs a method's code, and so needs a worker, though it trains nothing."""


def together(jobs: Sequence[Job[T]], others_here: bool = True) -> Job[list[T]]:
    """Step jobs side by side, each on a split of its own, and merge their like trials into cohorts.

    A cohort's make-up affects rounding, so it follows from the jobs alone, never from timing or workers.
    Only a cohort that runs out of memory is divided further.
    With `others_here`, a task that runs no method is done at once, and does not queue for a worker.
    """
    results: dict[Job[T], T] = {}
    waiting: dict[Job[T], list[Task]] = {}
    final_cohorts: dict[int, Hashable] = {}
    ready = list(jobs)
    while True:
        for job in ready:
            try:
                waiting[job] = next(job)
            except StopIteration as end:
                results[job] = end.value
        stages = {job: waiting[job][0].stage if waiting[job] else 0 for job in jobs if job not in results}
        if not stages:
            return [results[job] for job in jobs]
        ready = [job for job, stage in stages.items() if stage == min(stages.values())]
        tasks = [task for job in ready for task in waiting.pop(job)]
        if tasks and isinstance(tasks[0], TrialTask):
            yield _batched([task for task in tasks if isinstance(task, TrialTask)], final_cohorts)
        elif others_here and not any(isinstance(task, MethodTask) for task in tasks):
            _do(tasks)
        else:
            yield tasks


def _batched(tasks: Sequence[TrialTask], final_cohorts: dict[int, Hashable]) -> list[Task]:
    """Make a task of each cohort with a trial left to do. It runs whole, with its replayed trials too.

    `final_cohorts` remembers each split's, since a final model that starts again does so among the same others.
    """
    groups: dict[tuple[Setup, Hashable], list[TrialTask]] = {}
    by_cost = sorted(tasks, key=lambda t: (t.depth, t.work.setup.recipe.cost(t.trial.config)), reverse=True)
    for task in by_cost:
        likeness = final_cohorts.get(task.trial.split) if task.stage else (task.start, task.trial.budget)
        groups.setdefault((task.work.setup, likeness), []).append(task)
    data = {task.trial.split: task.data for task in tasks}
    key = tuple(dict.fromkeys(task.key for task in tasks)) if tasks[0].key else None
    batched: list[Task] = [replace(task, steps=task.new_steps) for task in tasks if task.replayed]
    for (setup, _), group in groups.items():
        for cohort in cohorts(group, setup):
            final_cohorts.update({task.trial.split: cohort[0].trial.split for task in cohort if task.stage})
            if not all(task.replayed for task in cohort):
                steps = sum(task.new_steps for task in cohort if not task.replayed)
                done = functools.partial(_hand_back, cohort)
                batched.append(Task(_merged(cohort), data, done, setup.recipe.name, key, steps))
    return sorted(batched, key=lambda task: task.steps, reverse=True)  # so that no long one is begun last


def cohorts(trials: Sequence[T], setup: Setup) -> list[list[T]]:
    """Cut trials, in their order, into the fewest cohorts of nearly equal size."""
    parts = np.array_split(np.arange(len(trials)), math.ceil(len(trials) / setup.cohort_trials))
    return [[trials[i] for i in part] for part in parts]


def _merged(cohort: Sequence[TrialTask]) -> Train:
    """A cohort stops where its first trial would, and at each trial's budget."""
    trials = tuple(replace(t.trial, state=t.read_state()) if t.read_state else t.trial for t in cohort)
    stops = {*cohort[0].work.stops, *(trial.budget for trial in trials)}
    return replace(cohort[0].work, trials=trials, stops=tuple(sorted(stops)))


def _hand_back(cohort: Sequence[TrialTask], results: Sequence[list[Trained]]) -> None:
    for task, result in zip(cohort, results, strict=True):
        if not task.replayed:
            task.done(result)


def gather(
    works: Sequence[Callable[[Any], T]],
    data: Any,
    key: Hashable = None,
    name: str = "the study",
    steps: int = 0,
) -> Job[list[T]]:
    """Give each work's result on this data. They take `steps` in all, and the other arguments are a `Task`'s."""
    results: dict[int, T] = {}
    keepers = [functools.partial(results.__setitem__, i) for i in range(len(works))]
    yield [Task(work, data, keepers[i], name, key, steps // len(works)) for i, work in enumerate(works)]
    return [results[i] for i in range(len(works))]


def run_here(job: Job[T]) -> T:
    """Carry out a job in this process, with no scheduler and no display."""
    while True:
        try:
            tasks = next(job)
        except StopIteration as end:
            return end.value
        _do(tasks)


def _do(tasks: Sequence[Task]) -> None:
    for task in tasks:
        if not task.replayed:
            task.done(task.work(task.data))


class Load(NamedTuple):
    """What the driver is told of a job."""

    steps: int
    """About how many training steps it takes."""
    cost: float = 1.0
    """Of one step, beside those of the other jobs."""
    stage: int = 0
    """It starts when all jobs of earlier stages are done."""


def drive(
    jobs: Mapping[Job[T], Load],
    workers: Workers,
    console: Console,
    on_progress: Callable[[], None] | None = None,
) -> list[T]:
    """Start the workers, run the jobs, show their progress and give their results.

    A `MethodError` that a job lets out is raised once the other jobs of its stage have ended.
    """
    results: dict[Job[T], T] = {}
    failures: list[MethodError] = []

    def watched(job: Job[T], load: Load) -> Job[None]:
        left = load.steps

        def count(steps: int, new: bool = True) -> None:
            nonlocal left
            display.advance(load.cost * min(steps, left), new)
            left -= min(steps, left)
            if on_progress:
                on_progress()

        try:
            results[job] = yield from _placed(job, executor, count)
        except MethodError as error:
            failures.append(error)
        count(left)

    if not jobs:
        return []
    display = ProgressDisplay(console, sum(load.cost * load.steps for load in jobs.values()))
    with workers.start() as executor, display:
        for stage in sorted({load.stage for load in jobs.values()}):
            schedule((watched(job, load) for job, load in jobs.items() if load.stage == stage), executor)
            if failures:
                raise failures[0]
    return [results[job] for job in jobs]


def _placed(job: Job[T], executor: Executor, count: Callable[[int, bool], None]) -> Job[T]:
    """Give a job as the scheduler takes it: with its data shared, its steps counted, and no replayed task."""

    def done(task: Task, result: Any) -> None:
        task.done(result)
        count(task.steps, True)

    error: MethodError | None = None
    while True:
        try:
            tasks = job.throw(error) if error else next(job)
        except StopIteration as end:
            return end.value
        count(sum(task.steps for task in tasks if task.replayed), False)
        tasks = [task for task in tasks if not task.replayed]
        distinct = {id(task.data): task for task in tasks}
        shared = {place: executor.share(task.data, task.key) for place, task in distinct.items()}
        try:
            yield [replace(t, data=shared[id(t.data)], done=functools.partial(done, t)) for t in tasks]
            error = None
        except MethodError as thrown:
            error = thrown


class ProgressDisplay:
    """Shows progress through an amount of work, such as expected seconds: as a bar on a terminal, or in lines."""

    def __init__(self, console: Console, total: float) -> None:
        self._console = console
        self._total, self._done, self._worked = total, 0.0, 0.0
        columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
        self._bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._task = self._bar.add_task("", total=1)

    def __enter__(self) -> None:
        self._began = self._last_line = time.monotonic()
        if self._console.is_terminal:
            self._bar.start()

    def __exit__(self, *error: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def advance(self, amount: float, new: bool) -> None:
        """Count work that was just done, or (not `new`) found in a journal."""
        self._done += amount
        if new:
            self._worked += amount
        share, now = min(1.0, self._done / self._total), time.monotonic()
        spent, left = now - self._began, ""
        if self._worked > _SETTLED * self._total:
            left = f", about {duration(spent * (1 - share) * self._total / self._worked)} left"
        self._bar.update(self._task, completed=share, description=left.removeprefix(", "))
        if not self._console.is_terminal and now - self._last_line >= _LINE_SECONDS:
            self._last_line = now
            self._console.print(f"{share:.0%} done after {duration(spent)}{left}")
