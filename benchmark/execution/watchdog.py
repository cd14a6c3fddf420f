"""A time limit that a worker keeps for itself, so that waiting in a queue does not count."""

import contextlib
import faulthandler
import signal
import threading
from collections.abc import Iterator
from types import FrameType

GRACE_SECONDS = 10.0
_STANDARD_ERROR = 2


class OverdueError(BaseException):
    """Like `KeyboardInterrupt`, it passes through a method's `except Exception`."""

    def __init__(self, place: str) -> None:
        super().__init__(place)
        self.place = place


def can_limit_time() -> bool:
    return hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()


@contextlib.contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Raise `OverdueError` in code that takes too long. If it is stuck beyond Python's reach, end the process."""
    if seconds is None:
        yield
        return

    def interrupt(number: int, frame: FrameType | None) -> None:
        raise OverdueError(f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "an unknown place")

    before = signal.signal(signal.SIGALRM, interrupt)
    faulthandler.dump_traceback_later(seconds + GRACE_SECONDS, exit=True, file=_STANDARD_ERROR)
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds)
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    finally:
        faulthandler.cancel_dump_traceback_later()
        signal.signal(signal.SIGALRM, before)
