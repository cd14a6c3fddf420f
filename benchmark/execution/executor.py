"""What the scheduler asks of a place to run work, and the one that is this process."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from benchmark.errors import MethodError
from benchmark.execution.watchdog import OverdueError, time_limit


@dataclass(frozen=True, eq=False)
class WorkItem:
    """`work(data)` runs on a worker, and `done` gets its result on the driver."""

    work: Callable[[Any], Any]
    data: Any
    """From `Executor.share`."""
    done: Callable[[Any], None]
    name: str = "a method"
    """Whose item it is, for errors."""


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
            place = error.place
    return MethodError(
        f"A trial passed the --trial-timeout of {timeout:g} s twice, the last time at {place}; "
        "raise the limit, or mend the method."
    )


class Executor(ABC):
    capacity: int
    """How many items to have submitted at once. It may change during `wait`."""

    @abstractmethod
    def share(self, data: Any, key: Hashable = None) -> Any:
        """Make data available to many items. Data with the key of a recent call is not sent again."""

    @abstractmethod
    def submit(self, item: WorkItem) -> None: ...

    @abstractmethod
    def wait(self) -> tuple[WorkItem, Any] | None:
        """A finished item and what `attempt` gave for it, or None if a short wait saw none finish."""


class InProcess(Executor):
    capacity = 1

    def __init__(self, timeout: float | None = None) -> None:
        self._timeout = timeout
        self._submitted: list[WorkItem] = []

    def share(self, data: Any, key: Hashable = None) -> Any:
        return data

    def submit(self, item: WorkItem) -> None:
        self._submitted.append(item)

    def wait(self) -> tuple[WorkItem, Any]:
        item = self._submitted.pop(0)
        return item, attempt(item.work, item.data, self._timeout)
