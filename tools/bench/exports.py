"""Scores and times a model's exports in ONNX Runtime: exports.py PROGRAM MODEL CONFIG DATA LIST

It needs onnxruntime and pillow. LIST names the pairs in DATA to score on; they must have one size.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

MOST_LOSS = 1.0  # Points of mIoU.


def score(path: Path, pairs: list[list[Path]]) -> tuple[float, float]:
    """The mIoU, and the median seconds of an image."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    session = onnxruntime.InferenceSession(path, options)
    classes = session.get_outputs()[0].shape[1]
    confusion, seconds = np.zeros((classes, classes), "int64"), []
    for image, label in pairs:
        pixels = np.asarray(Image.open(image).convert("RGB"), "float32").transpose(2, 0, 1)[None].copy()
        start = time.perf_counter()
        (logits,) = session.run(None, {"image": pixels})
        seconds.append(time.perf_counter() - start)
        truth = np.asarray(Image.open(label))
        np.add.at(confusion, (truth[truth != 255], logits[0].argmax(0)[truth != 255]), 1)
    union = confusion.sum(0) + confusion.sum(1) - confusion.diagonal()
    return 100 * float((confusion.diagonal()[union > 0] / union[union > 0]).mean()), statistics.median(seconds)


def main(program: str, model: str, config: str, data: str, listing: str) -> int:
    pairs = [[Path(data, name) for name in line.split()] for line in Path(data, listing).read_text().splitlines()]
    width, height = Image.open(pairs[0][0]).size
    scores = {}
    with tempfile.TemporaryDirectory() as folder:
        for dtype in ("float32", "float16", "int8"):
            path = Path(folder, f"{dtype}.onnx")
            flags = ["--dtype", dtype, "--output_op", "none", "--input_shape", "1", "3", str(height), str(width)]
            job = ["--model_path", model, "--config", config, "--opts", f"train_dataset.dataset_root={data}"]
            subprocess.run([program, "export", "--output", path, *flags, *job], check=True, stdout=subprocess.DEVNULL)
            scores[dtype], seconds = score(path, pairs)
            print(f"{dtype}: mIoU {scores[dtype]:.2f}, {path.stat().st_size / 1e6:.1f} MB, {1000 * seconds:.1f} ms")
    return 0 if scores["float32"] - scores["int8"] <= MOST_LOSS else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
