"""Turns what a user asked for, and what the machine offers, into workers: this process, a local Ray, or a cluster."""

import contextlib
import math
import platform
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import joblib
import psutil
import torch

from benchmark.data.dataset import Dataset
from benchmark.errors import InputError, whole_number
from benchmark.execution import ray_session
from benchmark.execution.executor import Executor, InProcess, can_limit_time
from benchmark.execution.ray_executor import Caller, CpuTasks, GpuActors, count_slots, workers_on
from benchmark.training.runtime import check_device, gpu_trouble, resolve_device
from methods.kernel.library import library

_BYTES_A_WORKER = 500_000_000
_BUSY = "other jobs fill the cluster, so this one waits"
_TABLES = "tables train on the CPU unless you give --device cuda"
_UNCOMPILED = "C code cannot be compiled and run here, so training is slower: check CC and TMPDIR"


@dataclass(frozen=True)
class WorkerRequest:
    """The options of these names. None leaves a choice to the hardware."""

    workers: int | None = None
    device: str = "auto"
    address: str | None = None
    gpus_per_worker: float | None = None
    trial_timeout: float | None = None
    tables_only: bool = False
    """Then `auto` keeps to the CPU: all its cores run the compiled code, while one process feeds a GPU."""

    def __post_init__(self) -> None:
        if self.workers is not None:
            whole_number("The number of workers", self.workers, least=1)
        check_device(self.device)
        if self.gpus_per_worker is not None and not 0.01 <= self.gpus_per_worker <= 1:
            raise InputError(f"--gpus-per-worker must be from 0.01 to 1, not {self.gpus_per_worker}.")
        if self.gpus_per_worker is not None and self.device == "cpu":
            raise InputError("--gpus-per-worker does not go with --device cpu; leave one of them out.")
        if self.trial_timeout is not None and not 0 < self.trial_timeout < 1e8:
            raise InputError(
                f"--trial-timeout must be a positive number of seconds, not {self.trial_timeout}."
            )
        if self.trial_timeout is not None and not can_limit_time():
            raise InputError("--trial-timeout needs Unix and the main thread; leave it out.")

    @property
    def wanted_device(self) -> str:
        return "cuda" if self.gpus_per_worker else self.device

    def suited_to(self, datasets: Iterable[Dataset]) -> "WorkerRequest":
        return replace(self, tables_only=not any(dataset.schema.image_shape for dataset in datasets))

    def on_gpus(self, gpus: int) -> tuple[int, float]:
        """The number of workers, and each one's share of a GPU."""
        share = self.gpus_per_worker or math.floor(1e4 / math.ceil((self.workers or gpus) / gpus)) / 1e4
        return self.within(workers_on(gpus, share), f"{gpus} GPUs at {share:g} a worker"), share

    def within(self, slots: int, what: str) -> int:
        if self.workers is not None and self.workers > slots:
            raise InputError(
                f"{self.workers} workers were asked for, but {what} hold only {slots}; give fewer."
            )
        return self.workers or slots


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

    def on(self, device: str) -> "Workers":
        """The workers that take the work for this device."""
        return self.cores if self.cores and device == "cpu" else self

    def __str__(self) -> str:
        return f"workers: {self.count}, device: {self.device}" + (self.remark and f"; {self.remark}")


@contextlib.contextmanager
def find_workers(request: WorkerRequest, modules: Sequence[Path] = ()) -> Iterator[Workers]:
    """`modules` are the user's files and packages that a cluster's nodes will need."""
    address = (
        ray_session.job_address() if request.address is None and request.workers != 1 else request.address
    )
    if address is None:
        yield local_workers(request)
        return
    ray_session.refuse_windows()
    with ray_session.cluster(address, modules) as ray:
        cpus, gpus = count_slots(ray, "CPU"), count_slots(ray, "GPU")
        if (device := request.wanted_device) == "auto":
            device = "cuda" if gpus and not (request.tables_only and cpus) else "cpu"
        resource, units = ("GPU", gpus) if device == "cuda" else ("CPU", cpus)
        if not units:
            raise InputError(f"The cluster has no {resource}; add a node with one, or give another --device.")
        caller = Caller(request.trial_timeout)

        def on_cluster(device: str, count: int, share: float, executor: Executor) -> Workers:
            free = ray.available_resources().get("GPU" if device == "cuda" else "CPU", 0)
            return Workers(
                count,
                device,
                f"a Ray cluster of {cpus} cores and {gpus} GPUs",
                lambda: contextlib.nullcontext(executor),
                request.trial_timeout,
                _BUSY if free < share else "",
            )

        cores = on_cluster(
            "cpu", min(request.workers or cpus, cpus), 1.0, CpuTasks(ray, caller, request.workers)
        )
        if device == "cpu":
            request.within(cpus, "the cluster's CPUs")
            yield cores
            return
        count, share = request.on_gpus(gpus)
        cards = on_cluster(device, count, share, GpuActors(ray, caller, share, request.workers))
        yield _beside(cards, cores, request) if cpus else cards


def local_workers(request: WorkerRequest) -> Workers:
    """By default one worker for each GPU, and one for each core that the memory can serve."""
    auto = request.wanted_device == "auto"
    device = "cpu" if auto and request.tables_only else resolve_device(request.wanted_device)
    usual = max(1, min(available_cores(), total_memory() // _BYTES_A_WORKER))
    cores = _local(request, request.workers or usual)
    if device == "cuda":
        gpus = torch.cuda.device_count()
        return _beside(_local(request, *request.on_gpus(gpus), gpus), cores, request)
    remarks = [] if can_compile() else [_UNCOMPILED]
    if auto and torch.cuda.is_available():
        remarks.append(_TABLES if request.tables_only else gpu_trouble())
    return replace(cores, remark="; ".join(remarks))


def _beside(cards: Workers, cores: Workers, request: WorkerRequest) -> Workers:
    return replace(cards, cores=cores, trains_tables=request.wanted_device == "cuda")


def _local(request: WorkerRequest, count: int, share: float = 0.0, gpus: int = 0) -> Workers:
    """Workers on this machine's cores, or each on a share of its GPUs."""
    if count > 1:
        ray_session.refuse_windows()

    @contextlib.contextmanager
    def start() -> Iterator[Executor]:
        if count == 1:
            yield InProcess(request.trial_timeout)
            return
        caller = Caller(request.trial_timeout, Path.cwd(), Path.home())
        with ray_session.local_ray(count, gpus) as ray:
            yield GpuActors(ray, caller, share, count) if gpus else CpuTasks(ray, caller)

    device = "cuda" if gpus else "cpu"
    return Workers(count, device, describe_hardware(device), start, request.trial_timeout, here=count)


def available_cores() -> int:
    """The cores that this process may use, within its affinity mask and its container's quota."""
    return joblib.cpu_count()


def total_memory() -> int:
    """In bytes: the machine's, or its container's limit if that is lower."""
    limit = Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.exists() else ""
    return min(psutil.virtual_memory().total, int(text) if text.isdigit() else sys.maxsize)


def can_compile() -> bool:
    """It cannot where the compiler is missing or broken, or nothing may run from the temporary folder."""
    return library("peak.c") is not None  # our smallest file


def describe_hardware(device: str) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    text = f"{names[0] if names else platform.processor() or platform.machine()}, {available_cores()} cores"
    if device == "cuda":
        return f"{text}, {torch.cuda.get_device_name()}"
    return text if can_compile() else f"{text}, no C compiler that works"
