"""Compares the dyseg program with PaddleSeg on ResNet50_vd-PSPNet. Run it through run.sh."""

import peer

# isort: split
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import paddle
from PIL import Image
from report import Report, norm
from safetensors.numpy import load_file

CLASSES = 11
WEIGHT_DECAY = 4e-5
TRAIN_SIZE = (161, 129)  # Large enough for the ReLU flips described below to average out.
VAL_SIZES = [(129, 97), (75, 111)]
WINDOW = {"is_slide": True, "crop_size": [72, 57], "stride": [41, 33]}

CONFIG = """
batch_size: 4
iters: 2
model: {{type: PSPNet, backbone: {{type: ResNet50_vd, output_stride: 8}}, align_corners: false}}
loss:
  types: [{{type: CrossEntropyLoss, weight: [0.5, 1, 3, 0.7, 1.5, 1, 4, 2, 1, 2.5, 5]}}]
  coef: [1, 0.4]
optimizer: {{type: sgd, momentum: 0.9, weight_decay: {decay:.1e}}}
lr_scheduler: {{type: PolynomialDecay, learning_rate: 0.01, end_lr: 1.0e-5, power: 0.9}}
train_dataset: {{type: Dataset, mode: train, dataset_root: {root}, train_path: {root}/train.txt,
                num_classes: {classes}, transforms: [{{type: Normalize}}]}}
val_dataset: {{type: Dataset, mode: val, dataset_root: {root}, val_path: {root}/val.txt,
              num_classes: {classes}, transforms: [{{type: Normalize}}]}}
"""


class Job:
    def __init__(self, program, root):
        self.program, self.root = program, root
        self.config, self.weights = root / "job.yml", root / "model.pdparams"
        self.config.write_text(CONFIG.format(root=root, classes=CLASSES, decay=WEIGHT_DECAY))
        random = np.random.default_rng(1)
        self.write_split("train", [TRAIN_SIZE] * 4, random)
        self.write_split("val", VAL_SIZES, random)
        peer.write_random_weights(self.config, self.weights)

    def write_split(self, name, sizes, random):
        for i, (width, height) in enumerate(sizes):
            blobs = Image.fromarray(random.integers(30, 226, (5, 6, 3), dtype="uint8")).resize((width, height))
            image = np.asarray(blobs) + random.normal(0, 12, (height, width, 3))
            Image.fromarray(image.clip(0, 255).astype("uint8")).save(self.root / f"{name}{i}.png")
            ids = random.permutation([*range(CLASSES), 255] * 4).reshape(6, 8).astype("uint8")
            Image.fromarray(ids).resize((width, height), Image.NEAREST).save(self.root / f"{name}{i}_label.png")
        lines = [f"{name}{i}.png {name}{i}_label.png\n" for i in range(len(sizes))]
        (self.root / f"{name}.txt").write_text("".join(lines))

    def dyseg(self, command, *arguments):
        words = [self.program, command, "--config", self.config, "--device", "cpu", *arguments]
        subprocess.run([str(word) for word in words], cwd=self.root, check=True, stdout=subprocess.DEVNULL)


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


def train_dyseg(job, start, *overrides):
    """In the form that peer.training returns. After one step, the velocity is the gradient plus the decay."""
    job.dyseg(
        "train",
        "--overwrite",
        "--save_interval",
        1,
        "--log_iters",
        1,
        "--opts",
        f"model.pretrained={job.weights}",
        "model.dropout_prob=0",
        *overrides,
    )
    output = job.root / "output"
    velocities = {
        name.removesuffix(".velocity"): value
        for name, value in load_file(output / "iter_1/train_state.safetensors").items()
        if name.endswith(".velocity")
    }
    return {
        "losses": [json.loads(line)["loss"] for line in (output / "metrics.jsonl").read_text().splitlines()],
        "gradients": {name: value - WEIGHT_DECAY * start[name].astype("float64") for name, value in velocities.items()},
        "states": [load_file(output / f"iter_{step}/model.safetensors") for step in (1, 2)],
    }


def compared_quantities(run, start):
    def update(before, after):
        return lambda name: after[name].astype("float64") - before[name]

    first, second = run["states"]
    return {
        "gradients": run["gradients"].get,
        "first update": update(start, first),
        "second update": update(first, second),
    }


def error_ratios(ours, single, double, start):
    """For each quantity, our distance from the float64 run over the peer's float32 distance: (overall, worst tensor).

    Most of that distance comes from ReLU inputs that round to the other side of zero, and which layers they fall in is
    chance. So in a tensor where the peer was lucky, its error counts as its overall relative error.
    """
    names = sorted(double["gradients"])
    assert names == sorted(ours["gradients"])
    ours, single, double = (compared_quantities(run, start) for run in (ours, single, double))
    ratios = {}
    for quantity, exact in double.items():
        sizes = np.array([norm(exact(name)) for name in names])
        our_errors, peer_errors = (
            np.array([norm(run[quantity](name) - exact(name)) for name in names]) for run in (ours, single)
        )
        peer_relative = norm(peer_errors) / norm(sizes)
        by_tensor = our_errors / np.maximum(peer_errors, peer_relative * sizes)
        print(
            f"     {quantity}: the peer's error is {peer_relative:.2g}; our worst tensor is {names[by_tensor.argmax()]}"
        )
        ratios[quantity] = (norm(our_errors) / norm(peer_errors), by_tensor.max())
    return ratios


def check_training(job, report):
    start = paddle.load(str(job.weights), return_numpy=True)
    single, double = (peer.training(job.config, job.weights, dtype) for dtype in ("float32", "float64"))
    ours = train_dyseg(job, start)
    report.at_most("weighted loss, relative", abs(ours["losses"][0] / double["losses"][0] - 1), 1e-4)
    for quantity, (overall, worst) in error_ratios(ours, single, double, start).items():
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
    worst = max(max(ratios) for ratios in error_ratios(planted, single, double, start).values())
    report.above("with 0.44 planted for the coefficient 0.4, the largest of those ratios", worst, 10)


def main():
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        job = Job(Path(sys.argv[1]).resolve(), Path(folder))
        check_evaluation(job, report, "whole-image", {})
        check_evaluation(job, report, "sliding-window", WINDOW)
        check_training(job, report)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
