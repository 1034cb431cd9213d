"""Compares dyseg's adversarial steps with PyTorch, and its imported backbones with timm. See run_torch.sh."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
import torch_adversarial as peer
from PIL import Image
from report import Report, norm
from safetensors.torch import load_file, save_file

WARM_UP, STEPS = 20, range(20, 23)
OPTIONS = {"iters": 40, "rate": 1e-3, "discriminator_rate": 2e-6, "lambda_adv": 0.3, "lambda_semi_adv": 0.2}
OPTIONS |= {"lambda_semi": 0.5}  # All three are far above the defaults, so that an error in any term shows.

# A batch is a whole data set, so its order does not matter.
CONFIG = """
batch_size: 4
iters: {iters}
model:
  type: PSPNet
  backbone: {{type: ResNet18_vd, output_stride: 32, base_channels: 32}}
  pp_out_channels: 64
  dropout_prob: 0
loss: {{types: [{{type: CrossEntropyLoss}}], coef: [1, 0.4]}}
optimizer: {{type: sgd}}
lr_scheduler: {{type: PolynomialDecay, learning_rate: {rate}}}
train_dataset:
  {{type: Dataset, dataset_root: scenes, train_path: train.txt, num_classes: 6, transforms: [{{type: Normalize}}]}}
semi_supervised:
  type: Adversarial
  unlabeled_dataset: {{train_path: val.txt}}
  lr_scheduler: {{learning_rate: {discriminator_rate}}}
  lambda_adv: {lambda_adv}
  lambda_semi_adv: {lambda_semi_adv}
  lambda_semi: {lambda_semi}
  semi_start: {semi_start}
"""


def run(root, *words):
    return subprocess.run([str(word) for word in words], cwd=root, check=True, stdout=subprocess.PIPE, text=True).stdout


def four_scenes(root, split, size=(161, 129)):
    """Cuts the split down to four pairs of one size, and returns them."""
    listing = root / f"scenes/{split}.txt"
    lines = listing.read_text().splitlines()[:4]
    listing.write_text("\n".join(lines))
    for name in " ".join(lines).split():
        Image.open(root / "scenes" / name).resize(size, Image.NEAREST).save(root / "scenes" / name)
    images, labels = (
        torch.from_numpy(np.stack([Image.open(root / "scenes" / line.split()[i]) for line in lines])) for i in (0, 1)
    )
    return images.permute(0, 3, 1, 2).double(), labels.long()


def checkpoint(root, step):
    return [load_file(root / f"output/iter_{step}/{name}.safetensors") for name in ("model", "train_state")]


def dyseg_steps(root, names):
    """As peer.train gives them. A gradient is what a step added to its optimiser's running average."""
    records = [json.loads(line) for line in (root / "output/metrics.jsonl").read_text().splitlines()]
    results = []
    for step in STEPS:
        (_, before), (model, after) = checkpoint(root, step), checkpoint(root, step + 1)
        gradients = {}
        for name in names:
            slot, gain = (f"{name}.moment1", 0.1) if name.startswith("discriminator") else (f"{name}.velocity", 1)
            gradients[name] = ((after[slot].double() - 0.9 * before[slot].double()) / gain).numpy()
        weights = {name: (model | after)[name].numpy() for name in names}
        results.append({"figures": records[step], "gradients": gradients, "weights": weights})
    return results


def error_ratios(ours, single, double):
    """Our distance from the float64 run over PyTorch's float32 distance, through all steps, by network and quantity."""
    ratios = {}
    for network in ("segmenter", "discriminator"):
        names = [
            name for name in double[0]["gradients"] if name.startswith("discriminator") == (network != "segmenter")
        ]
        for quantity in ("gradients", "weights"):
            own, peers = (
                norm(
                    [
                        norm(a[quantity][name] - b[quantity][name])
                        for a, b in zip(steps, double, strict=True)
                        for name in names
                    ]
                )
                for steps in (ours, single)
            )
            ratios[f"the {network}'s {quantity}"] = own / peers
    return ratios


def check_adversarial(programs, root, report):
    run(root, programs / "dyseg", "demo", "scenes")
    (images, labels), (unlabeled, _) = four_scenes(root, "train"), four_scenes(root, "val")
    data = ((images / 255 - 0.5) / 0.5, labels, (unlabeled / 255 - 0.5) / 0.5)
    report.above("ignored pixels", (data[1] == peer.IGNORED).sum().item(), 0)
    (root / "job.yml").write_text(CONFIG.format(**OPTIONS, semi_start=WARM_UP))
    train = [programs / "dyseg", "train", "--config", "job.yml", "--device", "cpu", "--log_iters", 1]
    # Both runs keep the schedule of all the iterations.
    schedules = [f"{block}lr_scheduler.decay_steps={OPTIONS['iters']}" for block in ("", "semi_supervised.")]
    run(root, *train, "--iters", WARM_UP, "--opts", *schedules)
    model, state = checkpoint(root, WARM_UP)
    maps = peer.segmenter(model, data[2].float())[0].softmax(1)
    options = OPTIONS | {"mask_T": round(peer.discriminator(state, maps).sigmoid().median().item(), 4)}
    resume = ["--resume_model", "auto", "--iters", STEPS.stop, "--save_interval", 1, "--keep_checkpoint_max", 0]
    run(root, *train, *resume, "--opts", *schedules, f"semi_supervised.mask_T={options['mask_T']}")

    single, double = (peer.train(model, state, data, options, STEPS, dtype) for dtype in (torch.float32, torch.float64))
    ours = dyseg_steps(root, list(double[0]["gradients"]))
    for step in ours:
        share = step["figures"]["accepted"]
        report.check(f"accepted at mask_T {options['mask_T']}", share, 0.2 <= share <= 0.8, "from 0.2 to 0.8")
    for name in double[0]["figures"]:
        errors = [abs(a["figures"][name] / b["figures"][name] - 1) for a, b in zip(ours, double, strict=True)]
        report.at_most(f"{name}, relative", max(errors), 1e-4)
    for name, ratio in error_ratios(ours, single, double).items():
        report.at_most(f"{name}, times PyTorch's float32 error", ratio, 10)

    inverted = peer.train(model, state, data, options, STEPS, torch.float32, inverts_mask=True)
    report.above(
        "the same with an inverted mask", error_ratios(inverted, single, double)["the segmenter's gradients"], 10
    )


def timm_model(name, root):
    """A model and what to give as `pretrained`. A name without a tag gets random weights."""
    model = timm.create_model(name, pretrained="." in name).eval()
    if "." in name:
        return model, f"hf://timm/{name}"
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            for tensor in (module.weight, module.running_var):
                tensor.data.uniform_(0.5, 1.5)
            for tensor in (module.bias, module.running_mean):
                tensor.data.normal_(0, 0.2)
    save_file(model.state_dict(), root / "timm.safetensors")
    return model, "timm.safetensors"


def check_backbones(programs, root, report):
    backbones = {"resnet18d": "ResNet18_vd", "resnet50d": "ResNet50_vd", "resnet50": "ResNet50"}
    backbones |= {"resnet18.a1_in1k": "ResNet18", "convnext_tiny.fb_in22k": "ConvNeXt_tiny"}
    backbones["mobilenetv3_large_100.ra_in1k"] = "MobileNetV3_large_100"
    image = torch.randn(2, 3, 131, 97)
    for name, backbone in backbones.items():
        model, pretrained = timm_model(name, root)
        save_file({"image": image}, root / "features.safetensors")
        log = run(root, programs / "backbone_features", backbone, pretrained, "features.safetensors")
        ours = load_file(root / "features.safetensors")
        with torch.no_grad():
            theirs = model.forward_intermediates(image, indices=4, intermediates_only=True)
        error = max(((ours[str(i)] - stage).norm() / stage.norm()).item() for i, stage in enumerate(theirs))
        loaded = log.split("There are ")[1].split()[0]
        report.at_most(f"{name} ({loaded} loaded), relative L2 of the worst stage", error, 1e-4)


def main():
    torch.manual_seed(0)
    report = Report()
    for check in (check_adversarial, check_backbones):
        with tempfile.TemporaryDirectory() as folder:
            check(Path(sys.argv[1]).resolve(), Path(folder), report)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
