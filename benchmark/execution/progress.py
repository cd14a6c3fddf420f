"""What a run says while it works: a bar on a terminal, plain lines elsewhere, or nothing."""

import time
from types import TracebackType
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from benchmark.terminal import duration

_LINE_SECONDS = 30
_SETTLED = 0.05  # the share of the work after which its own pace is a better guide than the estimate


class ProgressDisplay:
    """Progress through a total amount of work, such as expected seconds or steps."""

    def __init__(self, console: Console, total: float) -> None:
        self._console = console
        self._total, self._replayed, self._worked = total, 0.0, 0.0
        self._began = self._last_line = time.monotonic()
        columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
        self._bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._task = self._bar.add_task("", total=1)

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._bar.start()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def advance(self, amount: float, new: bool) -> None:
        """Count work that was just done, or (not `new`) found in a journal."""
        self._worked += amount * new
        self._replayed += amount * (not new)
        share, now = min(1.0, (self._worked + self._replayed) / self._total), time.monotonic()
        left = ""
        if self._worked > _SETTLED * self._total:
            left = f"about {duration((now - self._began) * (1 - share) * self._total / self._worked)} left"
        self._bar.update(self._task, completed=share, description=left)
        if not self._console.is_terminal and now - self._last_line >= _LINE_SECONDS:
            self._last_line = now
            self._console.print(f"{share:.0%} done after {duration(now - self._began)}{left and ', ' + left}")
