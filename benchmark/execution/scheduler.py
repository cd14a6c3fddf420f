"""Keeps the workers busy with many jobs, earlier ones first."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from benchmark.errors import MethodError
from benchmark.execution.executor import Executor, Task

T = TypeVar("T")
Job = Generator[list[Task], None, T]
"""Yields tasks, is resumed when all of them are done, and returns a T. A task's `MethodError` is thrown into it."""


@dataclass(eq=False)
class _Started:
    job: Job[None]
    waiting: list[Task] = field(default_factory=list)
    running: int = 0
    error: MethodError | None = None

    def resume(self) -> bool:
        """Get the next tasks. False if the job has ended."""
        try:
            while not self.waiting:
                error, self.error = self.error, None
                self.waiting = list(self.job.throw(error) if error else next(self.job))
        except StopIteration:
            return False
        return True


def schedule(jobs: Iterable[Job[None]], executor: Executor) -> None:
    """Run all jobs to their ends. A job starts only when those before it cannot fill the executor.

    Timing decides only when a task runs, never what it holds, so results do not depend on the workers.
    """
    unstarted = iter(jobs)
    started: list[_Started] = []
    owners: dict[Task, _Started] = {}
    while True:
        while len(owners) < executor.capacity:
            if owner := next((each for each in started if each.waiting), None):
                task = owner.waiting.pop(0)
                owner.running += 1
                owners[task] = owner
                executor.submit(task)
            elif job := next(unstarted, None):
                if (fresh := _Started(job)).resume():
                    started.append(fresh)
            else:
                break
        if not owners:
            return

        if (finished := executor.wait()) is None:
            continue
        task, result = finished
        owner = owners.pop(task)
        owner.running -= 1
        if isinstance(result, MethodError):
            owner.error, owner.waiting = result, []
        else:
            task.done(result)
        if not owner.running and not owner.resume():
            started.remove(owner)
