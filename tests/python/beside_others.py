"""Imports the modules that the arguments name, and has each work before the next is imported, and again at the end."""

import importlib
import sys
from pathlib import Path

import numpy as np

CONFIG = Path(__file__).resolve().parents[2] / "configs/demo.yml"
IMAGE = "datasets/demo/images/val_000.png"


def use_dyseg(dyseg):
    model = dyseg.Model(dyseg.train(CONFIG, iters=3, overwrite=True).best_model)
    model.export("model.onnx")
    return model.probabilities(IMAGE)


def use_torch(torch):
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(3, 32, 3)
    layer(torch.randn(4, 3, 96, 96)).square().sum().backward()
    return layer.weight.grad.numpy()


def use_cv2(cv2):
    return cv2.GaussianBlur(cv2.resize(cv2.imread(IMAGE), (900, 700)), (9, 9), 2)


def use_onnxruntime(onnxruntime):
    if not Path("model.onnx").exists():
        return None
    return onnxruntime.InferenceSession("model.onnx").run(["logits"], {"image": np.ones((1, 3, 64, 64), "float32")})[0]


def use(name):
    return globals()[f"use_{name}"](importlib.import_module(name))


if __name__ == "__main__":
    for name, first in [(name, use(name)) for name in sys.argv[1:]]:
        again = use(name)
        assert np.ptp(again) > 0 and (first is None or np.array_equal(first, again)), name
    print("ok:", *sys.argv[1:])
