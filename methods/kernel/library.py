"""Compiles a C file for this processor, once in each process."""

import ctypes
import functools
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import torch
from torch import Tensor

# None of these assumes that values are finite, or reorders a sum that the code does not mark for it.
_FLAGS = shlex.split("-O3 -shared -fPIC -fopenmp-simd -ffp-contract=fast -fno-math-errno -fno-trapping-math")
_PROCESSOR_FLAGS = ("-march=native -mprefer-vector-width=512", "-mcpu=native", "")  # x86, Arm, any other


def compiler() -> list[str]:
    return shlex.split(os.environ.get("CC", "").strip() or "cc")


@functools.cache
def library(source: str = "mlp.c") -> ctypes.CDLL | None:
    """None if the compiler cannot build it. No file is kept, so none can be stale or for another processor."""
    name, *own = compiler()
    for processor in _PROCESSOR_FLAGS:
        try:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                built = str(Path(folder, "built.so"))
                files = [str(Path(__file__).parent / source), "-lm", "-o", built]
                command = [name, *_FLAGS, *processor.split(), *own, *files]
                subprocess.run(command, check=True, capture_output=True)
                return ctypes.CDLL(built)
        except (OSError, subprocess.CalledProcessError):
            continue
    return None


def address(tensor: Tensor | None, dtype: torch.dtype = torch.float32) -> int | None:
    """For C, which checks nothing."""
    if tensor is None:
        return None
    if not (tensor.dtype == dtype and tensor.is_cpu and tensor.is_contiguous()):
        raise TypeError(f"The compiled code takes contiguous {dtype} tensors on the CPU.")
    return tensor.data_ptr()
