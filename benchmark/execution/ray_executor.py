"""Executors on a running Ray: tasks for cores, and long-lived actors for GPUs."""

import contextlib
import functools
import time
from abc import abstractmethod
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmark.errors import MethodError, WorkerLostError
from benchmark.execution.executor import Executor, Task, attempt, workers_on
from benchmark.execution.loading import load
from benchmark.execution.ray_session import environment_with

RETRIES = 3
"""How often a task whose worker was lost is run again."""
_POLL_SECONDS = 1.0
_EMPTY_SECONDS = 60.0  # for which a cluster that has lost all its workers is waited for
_KEPT_DATA = 8
_RESIDENT_DATA = 2  # the search and the final models of a group of cells
_DEPTH = 2  # a task waits behind each running one while the driver proposes and writes


@dataclass(frozen=True)
class Caller:
    """Runs work as the driver would. On its own machine, a method sees its working directory and its home."""

    timeout: float | None = None
    folder: Path | None = None
    home: Path | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A worker unpacks this before its work. Under Ray's own home it might miss the kernel in the user's cache."""
        vars(self).update(state)
        if self.home:
            with environment_with(HOME=str(self.home)):
                load("benchmark.training.train")

    def __call__(self, work: Callable[[Any], Any], data: Any) -> Any:
        if self.folder is None:
            return attempt(work, data, self.timeout)
        with contextlib.chdir(self.folder), environment_with(HOME=str(self.home)):
            return attempt(work, data, self.timeout)


def count_slots(ray: Any, resource: str, share: float = 1.0) -> int:
    """How many workers that each need this share of a CPU or GPU the live nodes can hold."""
    units = sum(int(node["Resources"].get(resource, 0)) for node in ray.nodes() if node["Alive"])
    return workers_on(units, share)


class _OnRay(Executor):
    """Follows the cluster's size as nodes come and go, up to `limit` workers."""

    def __init__(self, ray: Any, resource: str, share: float, limit: int | None) -> None:
        self._ray, self._resource, self._share, self._limit = ray, resource, share, limit
        self._shared: OrderedDict[Hashable, Any] = OrderedDict()
        self._ready: deque[Any] = deque()
        self._counted = self._last_staffed = time.monotonic()
        self._count()

    def share(self, data: Any, key: Hashable = None) -> Any:
        if key is None:
            return self._ray.put(data)
        if key not in self._shared:
            self._shared[key] = self._ray.put(data)
        self._shared.move_to_end(key)
        if len(self._shared) > _KEPT_DATA:
            self._shared.popitem(last=False)
        return self._shared[key]

    def wait(self) -> tuple[Task, Any] | None:
        if time.monotonic() - self._counted > _POLL_SECONDS:
            self._count()
        if not self._ready:
            awaited = self._awaited()
            if not awaited:
                time.sleep(_POLL_SECONDS)
            elif self._ray.wait(awaited, timeout=_POLL_SECONDS)[0]:
                self._ready.extend(self._ray.wait(awaited, num_returns=len(awaited), timeout=0)[0])
        return self._collect(self._ready.popleft()) if self._ready else None

    def _lost(self, name: str, error: Any) -> WorkerLostError:
        if isinstance(error, self._ray.exceptions.RayTaskError):
            return WorkerLostError(f"A worker could not run a task of {name}: {error.cause!r}.\n{error}")
        return WorkerLostError(
            f"Every worker that tried a task of {name} was lost ({type(error).__name__}): memory may be short, or "
            "the method may crash, or hang past --trial-timeout."
        )

    def _count(self) -> None:
        self._counted, slots = time.monotonic(), count_slots(self._ray, self._resource, self._share)
        self._workers = min(slots, self._limit or slots)
        self.capacity = max(1, self._workers * (_DEPTH if self._workers == slots else 1))
        if slots:
            self._last_staffed = self._counted
        elif self._counted - self._last_staffed > _EMPTY_SECONDS:
            raise WorkerLostError(f"The cluster has had no {self._resource} for {_EMPTY_SECONDS:.0f} s.")

    @abstractmethod
    def _awaited(self) -> list[Any]: ...

    @abstractmethod
    def _collect(self, reference: Any) -> tuple[Task, Any] | None: ...


def _call(caller: Caller, work: Callable[[Any], Any], data: Any) -> Any:
    return caller(work, data)


class CpuTasks(_OnRay):
    """Ray places each task on a free core, and runs it again if its worker or its node is lost."""

    def __init__(self, ray: Any, caller: Caller, limit: int | None = None) -> None:
        super().__init__(ray, "CPU", 1.0, limit)
        self._caller = caller
        self._call = ray.remote(num_cpus=1, max_retries=RETRIES)(_call)
        self._running: dict[Any, Task] = {}

    def submit(self, task: Task) -> None:
        self._running[self._call.remote(self._caller, task.work, task.data)] = task

    def _awaited(self) -> list[Any]:
        return list(self._running)

    def _collect(self, reference: Any) -> tuple[Task, Any]:
        task = self._running.pop(reference)
        try:
            return task, self._ray.get(reference)
        except self._ray.exceptions.RayError as error:
            raise self._lost(task.name, error) from error


class _GpuWorker:
    """Keeps the data of its latest tasks, because rows stay on the GPU for as long as their objects live."""

    def __init__(self, fetch: Callable[[Any], Any]) -> None:
        self._data = functools.lru_cache(_RESIDENT_DATA)(fetch)

    def ready(self) -> None:
        pass

    def call(self, caller: Caller, work: Callable[[Any], Any], reference: list[Any]) -> Any:
        """Ray would unpack a reference afresh for each call, but leaves one in a list alone."""
        return caller(work, self._data(*reference))


class GpuActors(_OnRay):
    """An actor for each share of a GPU. A task would get a new process, and start CUDA, every time.

    Only actors that have started are given work, so none waits on a GPU that another job holds.
    """

    def __init__(self, ray: Any, caller: Caller, share: float, limit: int | None = None) -> None:
        super().__init__(ray, "GPU", share, limit)
        self._caller = caller
        self._actor = ray.remote(num_cpus=0, num_gpus=share)(_GpuWorker)
        self._queue: deque[Task] = deque()
        self._starting: dict[Any, Any] = {}
        self._actors: dict[Any, dict[Any, Task]] = {}
        """Each started actor's tasks by their results, in the order in which it runs them."""
        self._losses: Counter[Task] = Counter()
        self._any_started = False

    def submit(self, task: Task) -> None:
        self._queue.append(task)

    def _awaited(self) -> list[Any]:
        while len(self._actors) + len(self._starting) < self._workers:
            actor = self._actor.remote(self._ray.get)
            self._starting[actor.ready.remote()] = actor
        while self._queue and self._actors:
            actor, given = min(self._actors.items(), key=lambda pair: len(pair[1]))
            if len(given) >= _DEPTH:
                break
            task = self._queue.popleft()
            given[actor.call.remote(self._caller, task.work, [task.data])] = task
        return [*self._starting, *(reference for given in self._actors.values() for reference in given)]

    def _collect(self, reference: Any) -> tuple[Task, Any] | None:
        errors = self._ray.exceptions
        if reference in self._starting:
            actor = self._starting.pop(reference)
            try:
                self._ray.get(reference)
                self._actors[actor], self._any_started = {}, True
            except errors.RayError as error:
                if not self._any_started and not self._starting:
                    raise WorkerLostError(f"No worker could start on a GPU.\n{error}") from error
            return None
        actor = next((each for each, given in self._actors.items() if reference in given), None)
        if actor is None:  # it was dismissed, and its tasks are back in the queue
            return None
        task = self._actors[actor][reference]
        try:
            result = self._ray.get(reference)
        except errors.RayError as error:
            task = next(iter(self._actors[actor].values()))  # any other had not begun
            self._losses[task] += 1
            if self._losses[task] > RETRIES or isinstance(error, errors.RayTaskError):
                raise self._lost(task.name, error) from error
            self._dismiss(actor)
            # Its whole node may be gone, so idle actors have to answer before they get work.
            for idle in [each for each, given in self._actors.items() if not given]:
                del self._actors[idle]
                self._starting[idle.ready.remote()] = idle
            return None
        del self._actors[actor][reference]
        if isinstance(result, MethodError):  # after a failed CUDA kernel, all else in that process fails too
            self._dismiss(actor)
        return task, result

    def _dismiss(self, actor: Any) -> None:
        self._ray.kill(actor)
        self._queue.extendleft(reversed(self._actors.pop(actor).values()))
