"""What this machine offers."""

import platform
import sys
from pathlib import Path

import joblib
import psutil
import torch

from methods.kernel.library import library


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
