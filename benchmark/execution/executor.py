"""What the scheduler asks of a place to run work, and the one that is this process."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from benchmark.errors import MethodError


@dataclass(frozen=True, eq=False)
class Task:
    """`work(data)` runs on a worker, and `done` gets its result on the driver."""

    work: Callable[[Any], Any]
    data: Any
    """From `Executor.share`."""
    done: Callable[[Any], None]


def attempt(work: Callable[[Any], Any], data: Any) -> Any:
    """The result, or the `MethodError`: a broken method stops itself and no other."""
    try:
        return work(data)
    except MethodError as error:
        return error


class Executor(Protocol):
    capacity: int
    """How many tasks to have submitted at once."""

    def share(self, data: Any) -> Any:
        """Make data available to many tasks."""

    def submit(self, task: Task) -> None: ...

    def wait(self) -> tuple[Task, Any]:
        """A finished task, and what `attempt` gave for it."""


class InProcess:
    capacity = 1

    def __init__(self) -> None:
        self._submitted: list[Task] = []

    def share(self, data: Any) -> Any:
        return data

    def submit(self, task: Task) -> None:
        self._submitted.append(task)

    def wait(self) -> tuple[Task, Any]:
        task = self._submitted.pop(0)
        return task, attempt(task.work, task.data)


@contextlib.contextmanager
def open_executor(workers: int) -> Iterator[Executor]:
    if workers == 1:
        yield InProcess()
    else:
        from benchmark.execution.ray_executor import local_ray

        with local_ray(workers) as executor:
            yield executor


def available_cores() -> int:
    """The cores that this process may use, within its affinity mask and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # no such file, or a quota of "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, max(1, quota // period))
    return cores
