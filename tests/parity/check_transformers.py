"""Compares DINOv2, SegFormer's files and UniMatch V2 with transformers and PyTorch. See run_torch.sh."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import torch_unimatch as peer
from check_torch import four_scenes, run
from report import Report, norm
from safetensors.torch import load_file, save_file
from torch.nn import functional
from transformers import Dinov2Model, SegformerConfig, SegformerForSemanticSegmentation

PRETRAINED = f"hf://{peer.HUB_NAME}"
NORMALIZE = "{type: Normalize, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}"
# A batch of four is the whole data set, so its order does not matter.
CONFIG = f"""
batch_size: 4
iters: 12
model: {{type: DINOv2, backbone: {{type: DINOv2_small, pretrained: "{PRETRAINED}"}}}}
loss: {{types: [{{type: CrossEntropyLoss}}], coef: [1]}}
optimizer: {{type: AdamW, backbone_lr_mult: 0.025}}
lr_scheduler: {{type: PolynomialDecay, learning_rate: 0.001, end_lr: 0.001}}
train_dataset: {{type: Dataset, dataset_root: scenes, train_path: train.txt, num_classes: 6, transforms: [{NORMALIZE}]}}
val_dataset: {{type: Dataset, dataset_root: scenes, val_path: val.txt, num_classes: 6, transforms: [{NORMALIZE}]}}
"""
# The crops are higher than the images, so they have padding.
UNIMATCH = f"""
_base_: job.yml
batch_size: 2
iters: 3
model: {{pretrained: start/iter_12/model.safetensors}}
lr_scheduler: {{learning_rate: 0.0002, end_lr: 0.0002}}
train_dataset: {{transforms: [{{type: RandomPaddingCrop, crop_size: [84, 84]}}, {NORMALIZE}]}}
semi_supervised:
  {{type: WeakToStrong, unlabeled_dataset: {{train_path: val.txt}}, teacher_decay: 0.996, strong_views: 2,
   channel_dropout: true, lambda_seg: 0.5, lambda_semi: 0.5, cutmix_prob: 1, threshold: THRESHOLD,
   strong_transforms: [{{type: RandomDistort}}, {{type: RandomGrayscale}}, {{type: RandomNoise, prob: 1}}]}}
"""


def error_of(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


def check_features(programs, root, report):
    image = torch.randn(2, 3, 19 * 14, 27 * 14)
    save_file({"image": image}, root / "features.safetensors")
    run(root, programs / "backbone_features", "DINOv2_small", PRETRAINED, "features.safetensors")
    ours = load_file(root / "features.safetensors")
    with torch.no_grad():
        theirs = peer.stages_of(Dinov2Model.from_pretrained(peer.HUB_NAME), image)
    report.at_most("DINOv2: the worst stage", max(error_of(ours[str(i)], x) for i, x in enumerate(theirs)), 1e-4)


def check_gradients(programs, root, report, state, images, labels):
    first_step = ["--iters", 1, "--opts", "model.pretrained=start/iter_12/model.safetensors", "optimizer={type: sgd}"]
    run(root, programs / "dyseg", "train", "--config", "job.yml", "--device", "cpu", *first_step)
    ours = load_file(root / "output/iter_1/train_state.safetensors")
    gradients = []
    for dtype in (torch.float32, torch.float64):
        model = peer.Segmenter(state).to(dtype)
        logits = model(peer.normalized(images.to(dtype)))
        functional.cross_entropy(logits, labels, ignore_index=peer.IGNORED).backward()
        gradients.append({name: tensor.grad.double().flatten() for name, tensor in model.tensors().items()})
    single, double = gradients
    for part in ("backbone.embeddings", "backbone.encoder", "head"):
        names = [name for name in double if name.startswith(part)]
        own = norm([(ours[f"{name}.velocity"].flatten() - double[name]).norm() for name in names])
        peers = norm([(single[name] - double[name]).norm() for name in names])
        report.at_most(f"DINOv2: gradients of {part}, times PyTorch's float32 error", own / peers, 10)


def check_unimatch(programs, root, report, state, unlabeled):
    with torch.no_grad():
        threshold = round(peer.Segmenter(state)(peer.normalized(unlabeled)).softmax(1).amax(1).median().item(), 4)
    (root / "unimatch.yml").write_text(UNIMATCH.replace("THRESHOLD", str(threshold)))
    run(root, programs / "unimatch_steps", "unimatch.yml", "steps.safetensors")
    given = load_file(root / "steps.safetensors")
    options = {"rate": 2e-4, "threshold": threshold}
    for n, (figures, teacher) in enumerate(peer.steps(peer.Segmenter(state), given, 3, options)):
        assert (given[f"{n}/view0/factors"] + given[f"{n}/view1/factors"] == 2).all()
        assert (given[f"{n}/stream1/labels"] == peer.IGNORED).any()
        share = figures["accepted"]
        report.check(f"step {n}: accepted at {threshold}", share, 0.1 <= share <= 0.9, "from 0.1 to 0.9")
        for name, figure in figures.items():
            report.at_most(f"step {n}: {name}, relative", abs(given[f"{n}/{name}"].item() / figure - 1), 1e-4)
        found, expected, start = (
            torch.cat([tensors[prefix + name].detach().double().flatten() for name in teacher])
            for tensors, prefix in ((given, f"{n}/teacher/"), (teacher, ""), (state, ""))
        )
        report.at_most(f"step {n}: the teacher's weights, relative L2", error_of(found, expected), 1e-4)
        report.at_most(f"step {n}: their change, relative L2", error_of(found - start, expected - start), 1e-2)
    faulty, _ = next(peer.steps(peer.Segmenter(state), given, 1, options, mixes_labels=False))
    report.above("the loss with labels that are not mixed", abs(given["0/loss"].item() / faulty["loss"] - 1), 1e-3)


def check_stored_figures(programs, root, report):
    """The tests that need no PyTorch compare dyseg with these. Without the file, it is written anew."""
    folder = Path(__file__).resolve().parent / "unimatch_v2"
    run(root, programs / "unimatch_steps", folder / "job.yml", "steps.safetensors")
    student = peer.Segmenter(load_file(folder / "../../fixtures/format_1_dinov2/model.safetensors"))
    steps = peer.steps(student, load_file(root / "steps.safetensors"), 3, {"rate": 0.002, "threshold": 0.55})
    found = [figures for figures, _ in steps]
    if not (folder / "pytorch.json").exists():
        (folder / "pytorch.json").write_text(json.dumps(found, indent=1) + "\n")
    stored = json.loads((folder / "pytorch.json").read_text())
    worst = max(abs(a[name] / b[name] - 1) for a, b in zip(stored, found, strict=True) for name in b)
    report.at_most("the stored figures of UniMatch V2, relative", worst, 1e-4)


def check_segformer_file(programs, root, report, pixels):
    model = SegformerForSemanticSegmentation(SegformerConfig(num_labels=6, initializer_range=0.1)).eval()
    for name, tensor in model.state_dict().items():
        if tensor.ndim == 1:
            tensor.normal_(0, 0.2) if name.endswith(("bias", "mean")) else tensor.uniform_(0.5, 1.5)
    model.save_pretrained(root / "segformer")
    own = "{type: SegFormer, embedding_dim: 256, backbone: {type: MixVisionTransformer_B0, norm_epsilon: 1e-5}}"
    flags = ["--config", "job.yml", "--model_path", "segformer", "--save_logits", "--opts", f"model={own}"]
    run(root, programs / "dyseg", "infer", "scenes/images/val_000.png", "--device", "cpu", *flags)
    found = torch.from_numpy(np.load(root / "output/result/logits/val_000.npy"))
    with torch.no_grad():
        expected = functional.interpolate(model(peer.normalized(pixels)).logits, pixels.shape[2:], mode="bilinear")[0]
    means = expected.mean((1, 2), keepdim=True)
    report.at_most("SegFormer from transformers' file: logits", error_of(found - means, expected - means), 1e-4)


def main():
    torch.manual_seed(0)
    report, programs = Report(), Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        check_features(programs, root, report)
        check_stored_figures(programs, root, report)
        run(root, programs / "dyseg", "demo", "scenes")
        (images, labels), (unlabeled, _) = (four_scenes(root, split, (98, 70)) for split in ("train", "val"))
        (root / "job.yml").write_text(CONFIG)
        run(root, programs / "dyseg", "train", "--config", "job.yml", "--device", "cpu", "--save_dir", "start")
        state = load_file(root / "start/iter_12/model.safetensors")
        check_gradients(programs, root, report, state, images, labels)
        check_unimatch(programs, root, report, state, unlabeled.float())
        check_segformer_file(programs, root, report, unlabeled[:1].float())
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
