"""Compares the dyseg program with PaddleSeg on ResNet50_vd-PSPNet. Run it through run.sh."""

import peer

# isort: split
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import paddle
from job import Job, error_ratios, train_dyseg
from report import Report, norm

CLASSES = 11
TRAIN_SIZE = (161, 129)  # Large enough for the ReLU flips that error_ratios describes to average out.
VAL_SIZES = [(129, 97), (75, 111)]
WINDOW = {"is_slide": True, "crop_size": [72, 57], "stride": [41, 33]}
SETTINGS = {
    "model": {"type": "PSPNet", "backbone": {"type": "ResNet50_vd", "output_stride": 8}, "align_corners": False},
    "loss": {
        "types": [{"type": "CrossEntropyLoss", "weight": [0.5, 1, 3, 0.7, 1.5, 1, 4, 2, 1, 2.5, 5]}],
        "coef": [1, 0.4],
    },
}


def check_evaluation(job, report, name, window):
    logits, scores = peer.evaluation(job.config, job.weights, **window)
    flags = ["--model_path", job.weights]
    if window:
        flags += ["--is_slide", "--crop_size", *window["crop_size"], "--stride", *window["stride"]]
    job.dyseg("infer", "val.txt", "--save_logits", "--save_dir", "result", *flags)
    job.dyseg("eval", "--json", "scores.json", *flags)
    errors = [norm(np.load(job.root / f"result/logits/val{i}.npy") - z) / norm(z) for i, z in enumerate(logits)]
    report.at_most(f"{name} logits, relative L2", max(errors), 1e-4)
    ours = json.loads((job.root / "scores.json").read_text())
    report.above(f"{name} classes that are hit", np.count_nonzero(scores["class_iou"]), CLASSES / 2)
    for key, value in scores.items():
        report.at_most(f"{name} {key}, difference", np.max(np.abs(np.array(ours[key]) - value)), 1e-4)


def check_training(job, report):
    start = paddle.load(str(job.weights), return_numpy=True)
    single, double = (peer.training(job.config, job.weights, dtype) for dtype in ("float32", "float64"))
    ours = train_dyseg(job, start)
    report.at_most("weighted loss, relative", abs(ours["losses"][0] / double["losses"][0] - 1), 1e-4)
    for quantity, (overall, worst) in error_ratios(ours, [single], double, start).items():
        report.at_most(f"{quantity}, times the peer's float32 error", overall, 10)
        report.at_most(f"{quantity}, the same for the worst tensor", worst, 10)

    means = [name for name in start if name.endswith("._mean")]
    drift = max(
        norm(ours["states"][0][name] - double["states"][0][name]) / norm(double["states"][0][name]) for name in means
    )
    report.at_most("running means, relative L2 of the worst", drift, 1e-4)
    # Paddle's CPU kernel stores the biased variance. The 1 x 1 bin has four values a channel, so ours is 4/3 of it.
    name = "head.psp_module.stages.0.1._batch_norm._variance"
    gained, biased = (run["states"][0][name] - 0.9 * start[name] for run in (ours, double))
    report.at_most("running variance against 4/3 of the biased one", norm(gained - biased * 4 / 3) / norm(gained), 1e-2)

    planted = train_dyseg(job, start, "loss.coef.1=0.44")
    worst = max(max(ratios) for ratios in error_ratios(planted, [single], double, start).values())
    report.above("with 0.44 planted for the coefficient 0.4, the largest of those ratios", worst, 10)


def main():
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        job = Job(Path(sys.argv[1]).resolve(), Path(folder), SETTINGS, CLASSES, TRAIN_SIZE, VAL_SIZES)
        peer.write_random_weights(job.config, job.weights, r"\.conv2\.", classifier="head.conv.bias")
        check_evaluation(job, report, "whole-image", {})
        check_evaluation(job, report, "sliding-window", WINDOW)
        check_training(job, report)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
