"""Compares what ONNX Runtime and TensorBoard read from dyseg's files with dyseg's own answers."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from PIL import Image
from report import Report, norm
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

PROGRAM = Path(sys.argv[1]).resolve()
BUILD = PROGRAM.parent.parent
DEMO_CONFIG = Path("configs/demo.yml").resolve()
# At each of them some bins overlap, and at the first there are more bins than cells.
SIZES = [(33, 47), (181, 240), (301, 129)]
RESIZED = "val_dataset.transforms=[{type: Resize, target_size: [104, 72]}, {type: Normalize}]"
MODELS = {
    "ResNet18_vd": [],
    "ResNet50_vd": ["model.backbone={type: ResNet50_vd, output_stride: 8}", "model.pp_out_channels=1024"],
    "resized": ["model.align_corners=true", "model.backbone={type: ResNet18, base_channels: 16}", RESIZED],
    "SmallUnet": ["model={type: SmallUnet}", "loss.coef=[1]"],
    "DeepLabV3": ["model={type: DeepLabV3, backbone: {type: ResNet18_vd, base_channels: 16}}", "loss.coef=[1]"],
    "DeepLabV3P": ["model={type: DeepLabV3P, backbone: {type: ResNet18_vd, base_channels: 16}}", "loss.coef=[1]"],
    "UNet": ["model={type: UNet, base_channels: 8}", "loss.coef=[1]"],
    "UNet_deconv": ["model={type: UNet, base_channels: 8, use_deconv: true}", "loss.coef=[1]"],
    "FCN": ["model={type: FCN, backbone: {type: HRNet_W18_Small_V2}}", "loss.coef=[1]"],
    "OCRNet": ["model={type: OCRNet, backbone: {type: HRNet_W18_Small_V1}, ocr_mid_channels: 64}"],
    "PPLiteSeg": ["model={type: PPLiteSeg, backbone: {type: STDC1}}", "loss.coef=[1, 1, 1]"],
}


def dyseg(folder, *arguments):
    plugin = [] if arguments[0] == "demo" else ["--plugin", BUILD / "lib/libsmall_unet.so"]
    subprocess.run([PROGRAM, *arguments, *plugin], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def train(folder, name, *arguments):
    small_crops = "train_dataset.transforms.1.crop_size=[64, 64]"
    dyseg(folder, "train", "--config", DEMO_CONFIG, "--save_dir", name, "--opts", small_crops, *arguments)


def check_export(report, folder, name):
    # After 30 steps the running statistics have settled, so the logits are of a usual size.
    train(folder, name, *MODELS[name], "--iters", "30", "--learning_rate", "0.001")
    dyseg(folder, "export", "--model_path", name, "--output", "model.onnx")
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    names = json.loads(session.get_modelmeta().custom_metadata_map["class_names"])
    expected_names = (folder / "datasets/demo/class_names.txt").read_text().splitlines()
    report.check(f"{name}: class names", len(names), names == expected_names, "as the data set's")
    for height, width in SIZES:
        image = Image.open(folder / "datasets/demo/images/val_000.png").resize((width, height))
        image.save(folder / "image.png")
        dyseg(folder, "infer", "image.png", "--model_path", name, "--save_dir", "result", "--save_logits")
        expected = np.load(folder / "result/logits/image.npy")
        pixels = np.asarray(image, "float32").transpose(2, 0, 1)
        logits, labels = session.run(["logits", "labels"], {"image": np.stack([255 - pixels, pixels])})
        assert np.array_equal(labels, logits.argmax(1))
        other, same = (norm(found - expected) / norm(expected) for found in logits)
        largest = f"{np.abs(logits[1] - expected).max():.1e} at most, on logits up to {np.abs(expected).max():.0f}"
        report.at_most(f"{name} at {width} x {height} ({largest}), relative L2", same, 1e-4)
    report.above(f"{name}: another image's logits", other, 1e-2)


def check_op_forms(report, folder):
    errors = {}
    for line in subprocess.check_output([BUILD / "tests/op_forms", folder], text=True).splitlines():
        stem, name, x_shape, y_shape = line.split("\t")
        session = onnxruntime.InferenceSession(f"{stem}.onnx")
        x = np.fromfile(f"{stem}.x").astype("float32").reshape(json.loads(x_shape))
        expected = np.fromfile(f"{stem}.y").reshape(json.loads(y_shape))
        found = session.run(None, {session.get_inputs()[0].name: x})[0]
        assert found.shape == expected.shape, name
        errors.setdefault(name.split()[0], []).append(
            np.abs(found - expected).max() / max(np.abs(expected).max(), 1e-30)
        )
    for op, own in sorted(errors.items()):
        report.at_most(f"{op}, {len(own)} cases", np.max(own), 1e-4)


def check_events(report, folder):
    flags = ["--use_vdl", "--do_eval", "--log_iters", "1", "--save_interval", "3"]
    train(folder, "run", *flags, "--iters", "6")
    train(folder, "run", *flags, "--iters", "8", "--resume_model", "run/iter_3", "--overwrite")
    events = EventAccumulator(str(folder / "run")).Reload()
    records = [json.loads(line) for line in (folder / "run/metrics.jsonl").read_text().splitlines()]
    for tag, key in [("Train/loss", "loss"), ("Train/lr", "lr"), ("Evaluate/mIoU", "miou")]:
        expected = [(record["iter"], np.float32(record[key])) for record in records if key in record]
        found = [(event.step, event.value) for event in events.Scalars(tag)]
        report.check(f"events of {tag} over a resumed run", len(found), found == expected, "as in metrics.jsonl")


def main():
    report = Report()
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        dyseg(folder, "demo")
        for name in MODELS:
            check_export(report, folder, name)
        check_op_forms(report, folder)
        check_events(report, folder)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
