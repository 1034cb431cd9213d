"""How every peer is timed. It prints the seconds of each repeat as JSON."""

import json
import time
from collections.abc import Callable


def report(work: Callable[[], object], repeats: int) -> list[float]:
    work()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    print(json.dumps(seconds))
    return seconds
