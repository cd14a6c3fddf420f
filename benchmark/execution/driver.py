"""The one driver. Runs, studies and models each hand it jobs, and only those jobs write files."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from rich.console import Console

from benchmark.errors import MethodError
from benchmark.execution.executor import Executor, InProcess, WorkItem
from benchmark.execution.progress import ProgressDisplay
from benchmark.execution.scheduler import Work, schedule
from benchmark.execution.workers import Workers

T = TypeVar("T")


@dataclass(frozen=True)
class Desk:
    """What a job works with."""

    executor: Executor
    on_steps: Callable[[int, bool], None]
    """Hears of training steps, and whether they were new and not found in a journal."""

    def gather(self, works: Sequence[Callable[[Any], Any]], data: Any, name: str) -> Work[list[Any]]:
        """Each work's result on this shared data. `name` says whose work it is, for errors."""
        results: dict[int, Any] = {}
        yield [
            WorkItem(work, data, functools.partial(results.__setitem__, i), name)
            for i, work in enumerate(works)
        ]
        return [results[i] for i in range(len(works))]


@dataclass(frozen=True, eq=False)
class Job:
    work: Callable[[Desk], Work[None]]
    steps: int
    """About how many training steps it takes."""
    cost: float = 1.0
    """Of one step, beside those of the other jobs."""
    stage: int = 0
    """It starts when all jobs of earlier stages are done."""


def drive(jobs: Sequence[Job], workers: Workers, console: Console) -> None:
    """Start the workers, run the jobs and show their progress.

    A `MethodError` that a job lets out is raised once the other jobs of its stage have ended.
    """
    failures: list[MethodError] = []

    def watched(job: Job) -> Work[None]:
        left = job.steps

        def on_steps(steps: int, new: bool) -> None:
            nonlocal left
            display.advance(job.cost * min(steps, left), new)
            left -= min(steps, left)

        try:
            yield from job.work(Desk(executor, on_steps))
        except MethodError as error:
            failures.append(error)
        on_steps(left, True)

    if not jobs:
        return
    with (
        workers.start() as executor,
        ProgressDisplay(console, sum(j.cost * j.steps for j in jobs)) as display,
    ):
        for stage in sorted({job.stage for job in jobs}):
            schedule((watched(job) for job in jobs if job.stage == stage), executor)
            if failures:
                raise failures[0]


def quiet_desk() -> Desk:
    """For work that is `done_here`."""
    return Desk(InProcess(), _unheard)


def _unheard(steps: int, new: bool) -> None:
    """Unlike a lambda, it can be pickled."""


def done_here(work: Work[T]) -> T:
    """Carry it out in this process, with no display."""
    results = []

    def job() -> Work[None]:
        results.append((yield from work))

    schedule([job()], InProcess())
    return results[0]
