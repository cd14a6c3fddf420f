"""Compiles the C files for this processor, once in each process."""

import ctypes
import functools
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import torch
from torch import Tensor

_SOURCES = [str(Path(__file__).with_name(name)) for name in ("mlp.c", "adamw.c")]
# None of these assumes that values are finite, or reorders a sum that the code does not mark for it.
_FLAGS = shlex.split("-O3 -shared -fPIC -fopenmp-simd -ffp-contract=fast -fno-math-errno -fno-trapping-math")
_PROCESSOR_FLAGS: tuple[list[str], ...] = (["-march=native"], [])


def compiler() -> list[str]:
    return shlex.split(os.environ.get("CC", "").strip() or "cc")


@functools.cache
def library() -> ctypes.CDLL | None:
    """None if the compiler cannot build it. No file is kept, so none can be stale or for another processor."""
    for processor in _PROCESSOR_FLAGS:
        try:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                built = str(Path(folder, "kernels.so"))
                command = [*compiler(), *_FLAGS, *processor, *_SOURCES, "-lm", "-o", built]
                subprocess.run(command, check=True, capture_output=True)
                loaded = ctypes.CDLL(built)
            loaded.scratch_size.restype = ctypes.c_int64
        except (OSError, AttributeError, subprocess.CalledProcessError):
            continue
        return loaded
    return None


def address(tensor: Tensor | None, dtype: torch.dtype = torch.float32) -> int | None:
    """For C, which checks nothing."""
    if tensor is None:
        return None
    if not (tensor.dtype == dtype and tensor.is_cpu and tensor.is_contiguous()):
        raise TypeError(f"The compiled code takes contiguous {dtype} tensors on the CPU.")
    return tensor.data_ptr()
