"""What this machine offers."""

import contextlib
import os
import platform
import shutil
from pathlib import Path

import torch

from methods.compiled.library import compiler


def available_cores() -> int:
    """The cores that this process may use, within its affinity mask and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # no such file, or a quota of "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, max(1, quota // period))
    return cores


def describe_hardware(device: str) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    text = f"{names[0] if names else platform.processor() or platform.machine()}, {available_cores()} cores"
    if device == "cuda":
        return f"{text}, {torch.cuda.get_device_name()}"
    return text if shutil.which(compiler()[0]) else f"{text}, no C compiler"
