"""Times Model.predict beside `dyseg infer` on the same files: python_calls.py MODEL IMAGE...

It needs the dyseg package and pillow. The program's start is taken off, by timing one image too.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

import dyseg
import numpy as np
from dyseg._observer import Observer
from PIL import Image


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main(path: str, *files: str) -> None:
    model = dyseg.Model(path, device="cpu")
    arrays = [np.asarray(Image.open(file).convert("RGB")) for file in files]
    with tempfile.TemporaryDirectory() as folder:
        infer = [sys.executable, "-m", "dyseg", "infer", "--model_path", path, "--device", "cpu", "--save_dir", folder]
        one, every = (
            seconds_of(partial(subprocess.run, [*infer, *some], check=True, stdout=subprocess.DEVNULL))
            for some in (files[:1], files)
        )
    print(f"dyseg infer, with its files: {1000 * (every - one) / (len(files) - 1):.2f} ms an image")
    library = partial(model._predictor.of_array, Observer(None, False))
    times = [(seconds_of(partial(model.predict, x)), seconds_of(partial(library, x, False))) for x in arrays]
    print(f"predict: {1000 * statistics.median(a for a, _ in times):.2f} ms")
    print(f"over the library's call alone: {statistics.median(a / b for a, b in times):.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
