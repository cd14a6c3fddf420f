"""The device that training runs on, and torch's process-wide settings, borrowed for a while and given back."""

import contextlib
import ctypes
import functools
import gc
import platform
import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch

from benchmark.errors import InputError, NoMemoryError, check_device

T = TypeVar("T")
R = TypeVar("R")


def resolve_device(name: str) -> str:
    check_device(name)
    trouble = "" if name == "cpu" else gpu_trouble()
    if name == "cuda" and trouble:
        raise InputError(f"{trouble}; use --device cpu.")
    return "cpu" if name == "cpu" or trouble else "cuda"


def gpu_trouble() -> str:
    """Why no GPU can be used, if so. torch calls a card available even if it has no kernels for it."""
    if not torch.cuda.is_available():
        return "torch finds no CUDA device here"
    try:
        torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        return f"torch cannot run on this GPU ({str(error).splitlines()[0]})"
    return ""


def has_bf16(device: str) -> bool:
    """Elsewhere torch imitates it, which is slower than 32 bits."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def clock(device: str) -> float:
    """Seconds for measuring what training costs. On a CPU they count this thread's own work, whatever else runs."""
    if device == "cpu":
        return time.thread_time()
    torch.cuda.synchronize()
    return time.perf_counter()


def within_memory(train: Callable[[Sequence[T]], list[R]], cohort: Sequence[T]) -> list[R]:
    """Train a cohort, in halves and halves of those if the memory does not hold it."""
    try:
        return train(cohort)
    except NoMemoryError:
        if len(cohort) == 1:
            raise
    gc.collect()  # from Python 3.12 the error and its frames are in a cycle, which holds the cohort's tensors
    torch.cuda.empty_cache()
    half = len(cohort) // 2
    return within_memory(train, cohort[:half]) + within_memory(train, cohort[half:])


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """One thread, so that sums keep their order whatever the number of workers, and no slow denormals."""
    threads = torch.get_num_threads()
    was_flushing = (torch.tensor(1e-30) * 1e-10).item() == 0
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
        torch.set_num_threads(threads)


@contextlib.contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global generators, from which plain modules draw, and keep to convolutions that repeat."""
    on_gpu, was_deterministic = device.type == "cuda", torch.backends.cudnn.deterministic
    with torch.random.fork_rng(devices=[device] if on_gpu else []):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
        torch.backends.cudnn.deterministic = True
        try:
            yield
        finally:
            torch.backends.cudnn.deterministic = was_deterministic


@contextlib.contextmanager
def all_seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Python's and NumPy's global generators too, for code that is not ours. All are put back afterwards."""
    ours, numpys = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    try:
        with seeded(seed, torch.device(device)):
            yield
    finally:
        random.setstate(ours)
        np.random.set_state(numpys)  # noqa: NPY002


@functools.cache
def keep_freed_memory() -> None:
    """glibc otherwise hands large tensors back at each step, and pays a page fault for each page at the next."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
        ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)
