"""Shows a call's log and progress."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

OnLog = Callable[[str], object]

_logger = logging.getLogger("dyseg")
# The library would make calls wait too, but Ctrl-C can end a wait for this.
_turn = threading.RLock()
_SECONDS_BETWEEN_BARS = 0.2
_CELLS = 30


class Observer:
    def __init__(self, on_log: OnLog | None, progress: bool | None) -> None:
        self._on_log = on_log
        is_watched = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._shows_progress = is_watched if progress is None else progress
        self._starts: dict[str, tuple[float, int]] = {}
        self._drawn_at = time.monotonic()
        self._width = 0

    def message(self, is_warning: bool, text: str) -> None:
        level = logging.WARNING if is_warning else logging.INFO
        if self._on_log or _logger.isEnabledFor(level):
            self.erase()
        _logger.log(level, "%s", text)
        if self._on_log:
            self._on_log(text)

    def progress(self, task: str, done: int, total: int) -> None:
        now = time.monotonic()
        started_at, first = self._starts.setdefault(task, (now, done))
        if done >= total:
            del self._starts[task]
        elif self._shows_progress and done > first and now - self._drawn_at >= _SECONDS_BETWEEN_BARS:
            minutes, seconds = divmod(round((now - started_at) * (total - done) / (done - first)), 60)
            bar = f"{task} [{'#' * (_CELLS * done // total):-<{_CELLS}}] {done}/{total} | ETA {minutes}:{seconds:02}"
            print(f"\r{bar:{self._width}}", end="", file=sys.stderr, flush=True)
            self._drawn_at, self._width = now, len(bar)

    def erase(self) -> None:
        if self._width:
            print(f"\r{'':{self._width}}\r", end="", file=sys.stderr, flush=True)
        self._width = 0


@contextmanager
def observing(on_log: OnLog | None = None, progress: bool | None = None) -> Iterator[Observer]:
    with _turn:
        observer = Observer(on_log, progress)
        try:
            yield observer
        finally:
            observer.erase()
