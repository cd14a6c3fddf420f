"""How Numba compiles the kernel, and keeps it between runs."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from numba import config, extending, njit
from numba.core import event

settings: Any = config
"""Numba's own, such as the processor to compile for."""
# The caller owns every array. So nothing counts references, and a view of an array costs nothing.
_compile: Any = functools.partial(cast(Any, njit), _nrt=False, error_model="numpy", no_cfunc_wrapper=True)
_FOLDER = Path(__file__).parent
_FILES = (
    *sorted(_FOLDER.glob("*.py")),
    _FOLDER.parent / "core" / "randomness.py",
)  # which has constants of ours
_SOURCES = b"".join(path.read_bytes() for path in _FILES)
_VERSION = hashlib.sha256(_SOURCES + bytes(bool(settings.BOUNDSCHECK))).hexdigest()[:12]

inner: Callable[[Any], Any] = _compile(no_cpython_wrapper=True)
"""Compiles a function that only the kernel calls."""
inlined: Callable[[Any], Any] = _compile(no_cpython_wrapper=True, forceinline=True)
"""The same for a function of a few operations, whose call would cost more than they do."""
intrinsic: Callable[[Any], Any] = extending.intrinsic
"""Makes a function of one that is given its arguments' types, and gives a signature and what emits its code."""


def entry(function: Any) -> Any:
    """Compile a function that Python calls, and cache it.

    Numba keys its cache by the processor, and by the function's name and own file. Our name covers the other files.
    """
    function.__qualname__ += f"_{_VERSION}"
    compiled = _compile(nogil=True)(function)
    with contextlib.suppress(RuntimeError):  # if neither this folder nor the user's cache can be written to
        compiled.enable_caching()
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
