"""A small job that dyseg and PaddleSeg both run, and how their training is compared."""

# isort: split
import json
import subprocess

import numpy as np
import yaml
from PIL import Image
from report import norm
from safetensors.numpy import load_file

WEIGHT_DECAY = 4e-5
OPTIMIZER = {"type": "sgd", "momentum": 0.9, "weight_decay": WEIGHT_DECAY}
NO_DROP_PATH = "model.backbone.drop_path_rate=0"
NO_DROPOUT = {kind: [] for kind in ("UNet", "FCN", "PPLiteSeg", "STDCSeg", "SFNet", "LRASPP", "LPSNet")}
NO_DROPOUT |= {kind: ["model.dropout_prob=0", NO_DROP_PATH] for kind in ("SegFormer", "PPMobileSeg")}
NO_DROPOUT["SegNeXt"] = ["model.decoder_cfg.dropout_rate=0", NO_DROP_PATH]


class Job:
    def __init__(self, program, root, settings, classes, train_size, val_sizes):
        """`settings` has the config's model and loss, and may have more."""
        self.program, self.root, self.classes = program, root, classes
        self.config, self.weights = root / "job.yml", root / "model.pdparams"
        kind = settings["model"]["type"]
        self.without_dropout = NO_DROPOUT.get(kind, ["model.dropout_prob=0"])
        self.configure(settings)
        random = np.random.default_rng(1)
        self.write_split("train", [train_size] * 4, random)
        self.write_split("val", val_sizes, random)

    def configure(self, settings):
        schedule = {"type": "PolynomialDecay", "learning_rate": 0.01, "end_lr": 1e-5, "power": 0.9}
        config = {"batch_size": 4, "iters": 2, "optimizer": OPTIMIZER, "lr_scheduler": schedule}
        for mode in ("train", "val"):
            config[f"{mode}_dataset"] = {
                "type": "Dataset",
                "mode": mode,
                "dataset_root": str(self.root),
                f"{mode}_path": f"{self.root}/{mode}.txt",
                "num_classes": self.classes,
                "transforms": [{"type": "Normalize"}],
            }
        self.config.write_text(yaml.safe_dump(config | settings))

    def write_split(self, name, sizes, random):
        for i, (width, height) in enumerate(sizes):
            blobs = Image.fromarray(random.integers(30, 226, (5, 6, 3), dtype="uint8")).resize((width, height))
            image = np.asarray(blobs) + random.normal(0, 12, (height, width, 3))
            Image.fromarray(image.clip(0, 255).astype("uint8")).save(self.root / f"{name}{i}.png")
            ids = random.permutation(np.resize([*range(self.classes), 255], 48)).reshape(6, 8).astype("uint8")
            Image.fromarray(ids).resize((width, height), Image.NEAREST).save(self.root / f"{name}{i}_label.png")
        lines = [f"{name}{i}.png {name}{i}_label.png\n" for i in range(len(sizes))]
        (self.root / f"{name}.txt").write_text("".join(lines))

    def dyseg(self, command, *arguments):
        words = [self.program, command, "--config", self.config, "--device", "cpu", *arguments]
        subprocess.run([str(word) for word in words], cwd=self.root, check=True, stdout=subprocess.DEVNULL)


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
        *job.without_dropout,
        *overrides,
    )
    output = job.root / "output"

    def as_in_paddle(file, suffix=""):
        """There a linear layer is [in, out]."""
        tensors = {name.removesuffix(suffix): value for name, value in load_file(file).items() if name.endswith(suffix)}
        tensors = {name if name in start else f"cp.{name}": value for name, value in tensors.items()}  # STDCSeg's.
        return {name: value[..., 0, 0].T if start[name].ndim == 2 else value for name, value in tensors.items()}

    velocities = as_in_paddle(output / "iter_1/train_state.safetensors", ".velocity")
    return {
        "losses": [json.loads(line)["loss"] for line in (output / "metrics.jsonl").read_text().splitlines()],
        "gradients": {name: value - WEIGHT_DECAY * start[name].astype("float64") for name, value in velocities.items()},
        "states": [as_in_paddle(output / f"iter_{step}/model.safetensors") for step in (1, 2)],
    }


def compared_quantities(run, start):
    def update(before, after):
        return lambda name: after[name].astype("float64") - before[name]

    first, second = run["states"][0], run["states"][-1]
    return {
        "gradients": run["gradients"].get,
        "first update": update(start, first),
        "second update": update(first, second),
    }


def error_ratios(ours, singles, double, start, quantities=("gradients", "first update", "second update")):
    """For each quantity, our distance from the float64 run over the peer's float32 distance: (overall, worst tensor).

    Most of that distance comes from ReLU inputs that round to the other side of zero, and which layers they fall in is
    chance. So in a tensor where the peer was lucky, its error counts as its overall relative error. Where such inputs
    are so few that a whole run may be lucky, `singles` holds several, and their root mean square counts.
    """
    names = sorted(double["gradients"])
    assert names == sorted(ours["gradients"])
    ours, double, *singles = (compared_quantities(run, start) for run in (ours, double, *singles))
    ratios = {}
    for quantity in quantities:
        exact = double[quantity]
        sizes = np.array([norm(exact(name)) for name in names])
        our_errors, *by_run = (
            np.array([norm(run[quantity](name) - exact(name)) for name in names]) for run in (ours, *singles)
        )
        peer_errors = np.sqrt(np.mean(np.square(by_run), axis=0))
        peer_relative = norm(peer_errors) / norm(sizes)
        by_tensor = our_errors / np.maximum(peer_errors, peer_relative * sizes).clip(1e-300)
        each = ", ".join(f"{norm(errors) / norm(sizes):.2g}" for errors in by_run)
        print(f"     {quantity}: the peer's error is {each}; our worst tensor is {names[by_tensor.argmax()]}")
        ratios[quantity] = (norm(our_errors) / norm(peer_errors), by_tensor.max())
    return ratios
