"""Compares the decoders of segmentation_models.pytorch, and timm's backbones under them. See run_torch.sh.

Usage: check_smp.py PROGRAMS [DECODER/ENCODER...]
"""

import copy
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import segmentation_models_pytorch as smp
import torch
from check_torch import four_scenes, run
from report import Report, norm
from safetensors.torch import load_file
from torch.nn import functional

BACKBONES = {
    "tu-convnext_tiny": "ConvNeXt_tiny",
    "tu-convnext_atto": "ConvNeXt_atto",
    "tu-mobilenetv3_large_100": "MobileNetV3_large_100",
    "resnet34": "ResNet34",
    "tu-resnet50": "ResNet50",
    "mit_b0": "MixVisionTransformer_B0",
}
PAIRS = [
    *("Unet/tu-mobilenetv3_large_100", "Unet/tu-convnext_tiny", "Unet/resnet34", "Unet/mit_b0"),
    *("FPN/tu-convnext_atto", "FPN/tu-resnet50", "UPerNet/tu-convnext_atto", "UPerNet/tu-mobilenetv3_large_100"),
]
CONFIG = """
batch_size: 4
iters: 1
model: {model}
loss: {{types: [{{type: CrossEntropyLoss}}], coef: [1]}}
optimizer: {{type: sgd, weight_decay: 0}}
lr_scheduler: {{type: PolynomialDecay, learning_rate: 0.01}}
train_dataset:
  {{type: Dataset, dataset_root: scenes, train_path: train.txt, num_classes: 6, transforms: [{{type: Normalize}}]}}
"""


def random_model(decoder, encoder, images, **options):
    """As in a trained one, the norms' statistics fit the images, and the residual branches are weak but show."""
    model = getattr(smp, decoder)(encoder, encoder_weights=None, classes=6, **options)
    for name, tensor in model.named_parameters():
        if name.endswith("bias"):
            tensor.data.normal_(0, 0.2)
        elif tensor.ndim == 1:
            is_branch_end = name.endswith(("gamma", "bn3.weight")) or (encoder == "resnet34" and "bn2." in name)
            tensor.data.uniform_(0.5, 1.5).mul_(0.2 if is_branch_end else 1)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
        if isinstance(module, torch.nn.Dropout2d):
            module.p = 0
        if hasattr(module, "drop_prob"):
            module.drop_prob = 0
    with torch.no_grad():
        model(images.float())
    for name, tensor in model.named_buffers():
        if name.endswith("running_var"):
            tensor += 0.1
    return model


def gradients(model, images, labels):
    model = copy.deepcopy(model).to(images.dtype).train()
    functional.cross_entropy(model(images), labels, ignore_index=255).backward()
    return {name: p.grad.double().flatten() for name, p in model.named_parameters() if p.grad is not None}


def check_pair(programs, root, report, decoder, encoder):
    pixels, labels = four_scenes(root, "train", (96, 64))
    odd, _ = four_scenes(root, "val", (107, 91) if decoder == "Unet" else (128, 96))  # The others take no odd size.
    images, odd = pixels / 127.5 - 1, odd[:1].float() / 127.5 - 1
    model = random_model(decoder, encoder, images)
    model.save_pretrained(root / "saved")
    own = {"type": f"Smp{decoder}", "backbone": {"type": BACKBONES[encoder]}, "pretrained": "saved/model.safetensors"}
    own |= {"decoder_dropout": 0} if decoder == "FPN" else {}
    own["backbone"] |= {"drop_path_rate": 0} if encoder == "mit_b0" else {}
    (root / "job.yml").write_text(CONFIG.format(model=json.dumps(own)))
    job = ["--config", "job.yml", "--device", "cpu"]
    run(root, programs / "dyseg", "infer", "scenes/images/val_000.png", "--model_path", "saved", "--save_logits", *job)
    with torch.no_grad():
        expected = model.eval()(odd)[0].numpy()
    found = np.load(root / "output/result/logits/val_000.npy")
    error = norm(found - expected) / norm(expected - expected.mean((1, 2), keepdims=True))
    report.at_most(f"{decoder} on {encoder}: logits, relative L2", error, 1e-4)

    run(root, programs / "dyseg", "train", "--save_dir", "trained", "--overwrite", *job)
    state = load_file(root / "trained/iter_1/train_state.safetensors")
    ours = {name: x.double().flatten() for name, x in state.items() if name.endswith(".velocity")}
    exact = gradients(model, images, labels)
    # The names differ, so each gradient is compared with the nearest of its size. No other comes close.
    assert sorted(map(len, ours.values())) == sorted(map(len, exact.values()))
    own_error = norm([min((x - y).norm() for y in ours.values() if len(y) == len(x)) for x in exact.values()])
    # A ReLU that rounds the other way outweighs all else, so the peer runs on neighbouring images too.
    nudged = (torch.nextafter(images.float(), torch.randn(images.shape) * 1e9) for _ in range(5))
    singles = [gradients(model, each, labels) for each in nudged]
    peers = norm([(single[name] - exact[name]).norm() for single in singles for name in exact]) / len(singles) ** 0.5
    report.at_most(f"{decoder} on {encoder}: gradients, times PyTorch's float32 error", own_error / peers, 10)


def check_refusal(programs, root, report):
    images = torch.randn(2, 3, 64, 64)
    random_model("Unet", "resnet34", images, decoder_interpolation="bilinear").save_pretrained(root / "saved")
    (root / "job.yml").write_text(CONFIG.format(model="{type: SmpUnet, backbone: {type: ResNet34}}"))
    words = [programs / "dyseg", "infer", "scenes/images/val_000.png", "--model_path", "saved", "--config", "job.yml"]
    result = subprocess.run(words, cwd=root, capture_output=True, text=True, check=False)
    report.check("another interpolation", result.returncode, "decoder_interpolation" in result.stderr, "is named")


def main():
    torch.manual_seed(0)
    report, programs = Report(), Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        run(folder, programs / "dyseg", "demo", "scenes")
        for pair in sys.argv[2:] or PAIRS:
            check_pair(programs, Path(folder), report, *pair.split("/"))
        check_refusal(programs, Path(folder), report)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
