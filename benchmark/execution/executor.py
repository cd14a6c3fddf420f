"""A task, the time limit that a worker keeps for it, and the places that run it, of which this process is one."""

import contextlib
import faulthandler
import math
import signal
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

from benchmark.errors import MethodError

GRACE_SECONDS = 10.0
_STANDARD_ERROR = 2


class OverdueError(BaseException):
    """Its text is the place in the code. Like `KeyboardInterrupt`, it passes a method's `except Exception`."""


def can_limit_time() -> bool:
    return hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()


@contextlib.contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Raise `OverdueError` in code that takes too long. If it is stuck beyond Python's reach, end the process.

    A worker keeps this limit for itself, so that waiting in a queue does not count.
    """
    if seconds is None:
        yield
        return

    def interrupt(number: int, frame: FrameType | None) -> None:
        raise OverdueError(f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "an unknown place")

    before = signal.signal(signal.SIGALRM, interrupt)
    faulthandler.dump_traceback_later(seconds + GRACE_SECONDS, exit=True, file=_STANDARD_ERROR)
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds)
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    finally:
        faulthandler.cancel_dump_traceback_later()
        signal.signal(signal.SIGALRM, before)


@dataclass(frozen=True, eq=False)
class Task:
    """`work(data)` runs on a worker, and `done` gets its result on the driver."""

    work: Callable[[Any], Any]
    data: Any
    """An executor is given it as `Executor.share` returns it."""
    done: Callable[[Any], None]
    name: str = "a method"
    """Whose task it is, for errors."""
    key: Hashable = None
    """Names the data, which is then not sent again."""
    steps: int = 0
    """The training steps by which it advances the display of progress."""
    replayed: bool = False
    """Whether a journal holds its result already, so that it is only counted."""
    stage: int = 0
    """Among jobs that step together, it waits until none has a task of an earlier stage."""


def attempt(work: Callable[[Any], Any], data: Any, timeout: float | None) -> Any:
    """The result, or the `MethodError`: a broken method stops itself and no other.

    Overdue work gets a second try. It is never scored as a bad trial, or scores would depend on the machine's load.
    """
    for _ in range(2):
        try:
            with time_limit(timeout):
                return work(data)
        except MethodError as error:
            return MethodError(str(error))  # the error's own traceback would keep its tensors alive
        except OverdueError as error:
            place = str(error)
    return MethodError(
        f"A trial passed the --trial-timeout of {timeout:g} s twice, the last time at {place}; "
        "raise the limit, or mend the method."
    )


def workers_on(units: int, share: float) -> int:
    """Count the workers that these cores or GPUs hold, if each needs this share of one."""
    return units * math.floor(1 / share + 1e-6)


class Executor(ABC):
    capacity: int
    """How many tasks to have submitted at once. It may change during `wait`."""

    def share(self, data: Any, key: Hashable = None) -> Any:
        """Make data available to many tasks. Data with the key of a recent call is not sent again."""
        return data

    @abstractmethod
    def submit(self, task: Task) -> None: ...

    @abstractmethod
    def wait(self) -> tuple[Task, Any] | None:
        """A finished task and what `attempt` gave for it, or None if a short wait saw none finish."""


class InProcess(Executor):
    capacity = 1

    def __init__(self, timeout: float | None = None) -> None:
        self._timeout = timeout
        self._submitted: list[Task] = []

    def submit(self, task: Task) -> None:
        self._submitted.append(task)

    def wait(self) -> tuple[Task, Any]:
        task = self._submitted.pop(0)
        return task, attempt(task.work, task.data, self._timeout)
