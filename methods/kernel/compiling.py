"""How Numba compiles the kernel, and keeps it between runs."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import config, njit
from numba.core import event

# The caller owns every array. So nothing counts references, and a view of an array costs nothing.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_VERSION = hashlib.sha256(_SOURCES + bytes(bool(config.BOUNDSCHECK))).hexdigest()[:12]

inner: Callable[[Any], Any] = njit(**_OPTIONS, no_cpython_wrapper=True, no_cfunc_wrapper=True)
"""Compiles a function that only the kernel calls."""
inlined: Callable[[Any], Any] = njit(
    **_OPTIONS, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True
)
"""The same for a function of a few operations, whose call would cost more than they do."""


def entry(function: Any) -> Any:
    """Compile a function that Python calls, and cache it.

    Numba keys its cache by the processor, and by the function's name and own file. Our name covers the other files.
    """
    function.__qualname__ += f"_{_VERSION}"
    compiled = njit(**_OPTIONS, no_cfunc_wrapper=True, nogil=True)(function)
    try:
        compiled.enable_caching()
    except RuntimeError:  # neither this package's folder nor the user's cache can be written to
        return compiled
    return compiled


class _Notice(event.Listener):
    def __init__(self, say: Callable[[], object]) -> None:
        self._unsaid = [say]

    def on_start(self, _: event.Event) -> None:
        if self._unsaid:
            self._unsaid.pop()()

    def on_end(self, _: event.Event) -> None:
        pass


def noticing_compilation(say: Callable[[], object]) -> contextlib.AbstractContextManager[object]:
    """Within this, `say` is called when Numba first compiles something that it has not cached."""
    return event.install_listener("numba:compile", _Notice(say))
