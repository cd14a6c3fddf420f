"""The errors that the command line reports to the user."""

import contextlib
import numbers
import os
import re
import traceback
from collections.abc import Iterator
from pathlib import Path

DEVICES = ("auto", "cpu", "cuda")
MAX_REPEATS = 1000
"""The most splits, seeds, repeats of a study or members of an ensemble."""
MAX_TRIALS = 10_000
"""The most trials in one wave of a search."""
MAX_DEPTH = 1000
MAX_CELLS = 250_000
"""The most cells that one command may ask for."""
# CUDA's libraries and torch's allocator for the CPU each say it in their own way.
_NO_MEMORY = re.compile(
    r"CUDA error: out of memory|CU(BLAS|DNN)_STATUS_\w*ALLOC\w*_FAILED|DefaultCPUAllocator"
)


class InputError(ValueError):
    """Bad input. The message is one line with the cause and the remedy; the command exits with status 2."""


class MethodError(RuntimeError):
    """A method's own code raised or broke the contract. The first line says how; any traceback follows."""


class ContractError(Exception):
    """A method did something other than what docs/adding-a-method.md asks for."""


class NoMemoryError(MethodError):
    """The device's memory does not hold what was being trained."""


class WorkerLostError(RuntimeError):
    """No worker could finish a task. That says nothing about its configurations."""


def whole_number(what: str, value: object, least: int, most: int = 2**63 - 1) -> int:
    """Check a count or a seed. By default it must fit the 64 bits that stored files have for it."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{what} must be a whole number of at least {least}, not {value!r}.")
    if int(value) > most:
        raise InputError(f"{what} may be at most {most:,}, not {value}.")
    return int(value)


def check_device(name: str) -> None:
    if name not in DEVICES:
        raise InputError(f"Unknown device {name!r}; choose from {', '.join(DEVICES)}.")


@contextlib.contextmanager
def blaming_method(name: str) -> Iterator[None]:
    """Turn what a method's code raises into a `MethodError`, whose text survives the trip from a worker.

    The working directory and torch's default type are put back, so that a method cannot change them for others.
    """
    import torch

    folder, dtype = Path.cwd(), torch.get_default_dtype()
    try:
        yield
    except MethodError:
        raise
    except (Exception, SystemExit) as error:
        import methods

        if isinstance(error, torch.OutOfMemoryError | MemoryError) or _NO_MEMORY.search(str(error)):
            raise NoMemoryError(
                f"{name} ran out of memory; use fewer workers, a larger share of a GPU or a smaller preset."
            ) from error
        if isinstance(error, ContractError):
            raise MethodError(f"{name}: {error}.") from error
        headline = f"{name} raised {type(error).__name__}: {error}".splitlines()[0]
        report = traceback.TracebackException.from_exception(error)
        ours = (str(Path(__file__).parent), *methods.__path__, contextlib.__file__)
        outside = [i for i, frame in enumerate(report.stack) if not frame.filename.startswith(ours)]
        del report.stack[: min(outside, default=0)]  # start where the user's code does
        raise MethodError(f"{headline}\n{''.join(report.format())}".rstrip()) from error
    finally:
        torch.set_default_dtype(dtype)
        os.chdir(folder)
