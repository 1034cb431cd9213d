"""How every peer is timed. It warms up, and then takes turns: for each number that it reads, it prints the seconds of
so many repeats as JSON."""

import json
import sys
import time
from collections.abc import Callable

MARK = "seconds "  # Libraries print too.


def seconds_of(work: Callable[[], object], repeats: int) -> list[float]:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return seconds


def serve(work: Callable[[], object]) -> None:
    work()
    for line in sys.stdin:
        print(MARK + json.dumps(seconds_of(work, int(line))), flush=True)
