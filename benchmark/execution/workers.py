"""Turns what a user asked for, and what the machine offers, into workers: this process, a local Ray, or a cluster."""

import contextlib
import functools
import math
import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import joblib
import psutil
import torch

from benchmark.errors import InputError
from benchmark.execution import ray_session
from benchmark.execution.executor import Executor, InProcess, can_limit_time, workers_on
from benchmark.execution.ray_executor import Caller, CpuTasks, GpuActors, count_slots
from benchmark.options import WorkerOptions
from benchmark.training.runtime import gpu_trouble, resolve_device

_BYTES_A_WORKER = 500_000_000
_LEAST_BYTES = 200_000_000  # of a worker that has imported torch
_RESOURCES = {"cpu": "CPU", "cuda": "GPU"}
_BUSY = "other jobs fill the cluster, so this one waits"
_TABLES = "tables train on the CPU unless you give --device cuda"


@dataclass(frozen=True)
class Workers:
    count: int
    device: str
    hardware: str
    start: Callable[[], contextlib.AbstractContextManager[Executor]]
    """A local Ray starts only when this is entered."""
    timeout: float | None = None
    remark: str = ""
    """Why the work may take longer than the user expects."""
    here: int = 0
    """How many of them this command starts on its own machine."""
    cores: "Workers | None" = None
    """Beside workers on GPUs, those that take the work which needs none."""
    trains_tables: bool = True
    """False where `auto` chose GPUs for the sake of images, and tables stay on the cores."""
    share: float = 1.0
    """Each one's share of a GPU."""

    @property
    def processors(self) -> int:
        """The cores or the cards that they fill. Workers that share a card only divide its time."""
        return math.ceil(self.count / workers_on(1, self.share))

    def on(self, device: str) -> "Workers":
        """The workers that take the work for this device."""
        return self.cores if self.cores and device == "cpu" else self

    def __str__(self) -> str:
        return f"workers: {self.count}, device: {self.device}" + (f"; {self.remark}" if self.remark else "")


@contextlib.contextmanager
def find_workers(
    options: WorkerOptions, modules: Sequence[Path] = (), tables_only: bool = False
) -> Iterator[Workers]:
    """`modules` are the user's files and packages that a cluster's nodes will need.

    With `tables_only`, `auto` keeps to the CPU: all its cores run the kernel, while one process feeds a GPU.
    """
    if options.trial_timeout is not None and not can_limit_time():
        raise InputError("--trial-timeout needs Unix and the main thread; leave it out.")
    address = options.address
    if address is None and options.workers != 1:
        address = ray_session.job_address()
    if address is None:
        yield local_workers(options, tables_only)
        return
    ray_session.refuse_windows()
    with ray_session.cluster(address, modules) as ray:
        yield _cluster_workers(ray, options, tables_only)


def _cluster_workers(ray: Any, options: WorkerOptions, tables_only: bool) -> Workers:
    cpus, gpus = count_slots(ray, "CPU"), count_slots(ray, "GPU")
    device, caller = options.wanted_device, Caller(options.trial_timeout)
    if device == "auto":
        device = "cuda" if gpus and not (tables_only and cpus) else "cpu"
    if not (gpus if device == "cuda" else cpus):
        lacking = _RESOURCES[device]
        raise InputError(f"The cluster has no {lacking}; add a node with one, or give another --device.")

    def workers(device: str, count: int, share: float, executor: Executor) -> Workers:
        hardware = f"a Ray cluster of {cpus} cores and {gpus} GPUs"
        remark = _BUSY if ray.available_resources().get(_RESOURCES[device], 0) < share else ""
        start: Any = functools.partial(contextlib.nullcontext, executor)
        return Workers(count, device, hardware, start, options.trial_timeout, remark, share=share)

    cores = workers("cpu", min(options.workers or cpus, cpus), 1.0, CpuTasks(ray, caller, options.workers))
    if device == "cpu":
        _refuse_too_many(options.workers, cpus, "the cluster's CPUs")
        return cores
    count, share = on_gpus(options, gpus)
    cards = workers(device, count, share, GpuActors(ray, caller, share, options.workers))
    return replace(cards, cores=cores, trains_tables=options.wanted_device == "cuda") if cpus else cards


def local_workers(options: WorkerOptions, tables_only: bool = False) -> Workers:
    """Give by default one worker for each GPU, and one for each core that the memory can serve."""
    auto = options.wanted_device == "auto"
    device = "cpu" if auto and tables_only else resolve_device(options.wanted_device)
    usual = max(1, min(available_cores(), total_memory() // _BYTES_A_WORKER))
    cores = _local(options.trial_timeout, options.workers or usual)
    if device == "cuda":
        gpus = torch.cuda.device_count()
        cards = _local(options.trial_timeout, *on_gpus(options, gpus), gpus)
        return replace(cards, cores=cores, trains_tables=not auto)
    if auto and torch.cuda.is_available():
        return replace(cores, remark=_TABLES if tables_only else gpu_trouble())
    return cores


def _local(timeout: float | None, count: int, share: float = 1.0, gpus: int = 0) -> Workers:
    """Give workers on this machine's cores, or each on a share of its GPUs."""
    if count > 1:
        ray_session.refuse_windows()

    @contextlib.contextmanager
    def start() -> Iterator[Executor]:
        if count == 1:
            yield InProcess(timeout)
            return
        if count > (most := total_memory() // _LEAST_BYTES):
            raise InputError(f"This machine's memory holds at most {most} workers, not {count}; give fewer.")
        caller = Caller(timeout, Path.cwd(), Path.home())
        with ray_session.local_ray(count, gpus) as ray:
            yield GpuActors(ray, caller, share, count) if gpus else CpuTasks(ray, caller)

    device = "cuda" if gpus else "cpu"
    return Workers(count, device, describe_hardware(device), start, timeout, here=count, share=share)


def on_gpus(options: WorkerOptions, gpus: int) -> tuple[int, float]:
    """Give the number of workers, and each one's share of a GPU."""
    share = options.gpus_per_worker or math.floor(1e4 / math.ceil((options.workers or gpus) / gpus)) / 1e4
    slots = workers_on(gpus, share)
    _refuse_too_many(options.workers, slots, f"{gpus} GPUs at {share:g} a worker")
    return options.workers or slots, share


def _refuse_too_many(count: int | None, slots: int, what: str) -> None:
    if count is not None and count > slots:
        raise InputError(f"{count} workers were asked for, but {what} hold only {slots}; give fewer.")


def available_cores() -> int:
    """The cores that this process may use, within its affinity mask and its container's quota."""
    return joblib.cpu_count()


def total_memory() -> int:
    """In bytes: the machine's, or its container's limit if that is lower."""
    limit = Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.exists() else ""
    return min(psutil.virtual_memory().total, int(text) if text.isdigit() else sys.maxsize)


def describe_hardware(device: str) -> str:
    """Virtual machines give processors of several generations one name, so the vector instructions are named too."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    name = names[0] if names else platform.processor() or platform.machine()
    text = f"{name} ({torch.backends.cpu.get_cpu_capability()}), {available_cores()} cores"
    return f"{text}, {torch.cuda.get_device_name()}" if device == "cuda" else text
