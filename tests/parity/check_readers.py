"""Compares what ONNX Runtime, OpenVINO, OpenCV and TensorBoard read from dyseg's files with dyseg's own answers."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import openvino
from PIL import Image
from report import Report, norm
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

PROGRAM = Path(sys.argv[1]).resolve()
FULL = "--full" in sys.argv
BUILD = PROGRAM.parent.parent
DEMO_CONFIG = Path("configs/demo.yml").resolve()
# At each of them some bins overlap, and at the first there are more bins than cells.
SIZES = [(33, 47), (181, 240), (301, 129)]
RESIZED = "val_dataset.transforms=[{type: Resize, target_size: [104, 72]}, {type: Normalize}]"
MODELS = {
    "ResNet18_vd": [],
    "ResNet50_vd": [
        f"model.backbone={{type: ResNet50_vd, output_stride: 8, base_channels: {64 if FULL else 16}}}",
        f"model.pp_out_channels={1024 if FULL else 256}",
    ],
    "resized": ["model.align_corners=true", "model.backbone={type: ResNet18, base_channels: 16}", RESIZED],
    "SmallUnet": ["model={type: SmallUnet}", "loss.coef=[1]"],
    "DeepLabV3": ["model={type: DeepLabV3, backbone: {type: ResNet18_vd, base_channels: 16}}", "loss.coef=[1]"],
    "DeepLabV3P": ["model={type: DeepLabV3P, backbone: {type: ResNet18_vd, base_channels: 16}}", "loss.coef=[1]"],
    "UNet": ["model={type: UNet, base_channels: 8}", "loss.coef=[1]"],
    "UNet_deconv": ["model={type: UNet, base_channels: 8, use_deconv: true}", "loss.coef=[1]"],
    "FCN": ["model={type: FCN, backbone: {type: HRNet_W18_Small_V2}}", "loss.coef=[1]"],
    "OCRNet": ["model={type: OCRNet, backbone: {type: HRNet_W18_Small_V1}, ocr_mid_channels: 64}"],
    "PPLiteSeg": ["model={type: PPLiteSeg, backbone: {type: STDC1}}", "loss.coef=[1, 1, 1]"],
    "SegFormer": [
        "model={type: SegFormer, backbone: {type: MixVisionTransformer_B0}, embedding_dim: 32}",
        "loss.coef=[1]",
    ],
    "DINOv2": [
        "model={type: DINOv2, backbone: {type: DINOv2_small, head_channels: 16, blocks: 4, patch_pixels: 9}}",
        "loss.coef=[1]",
    ],
}
FURTHER_MODELS = {
    name: [f"model={{type: {name}, {options}}}", f"loss.coef={[1] * outputs}", "optimizer={type: AdamW}"]
    for name, options, outputs in [
        ("BiSeNetV2", "", 5),
        ("FastSCNN", "", 2),
        ("GCNet", "gc_channels: 32, backbone: {type: ResNet18_vd, base_channels: 16}", 2),
        ("LPSNet", "depths: [1, 1, 2, 2, 2], channels: [8, 16, 24, 32, 32], scale_ratios: [0.75, 0.25]", 1),
        ("LRASPP", "backbone: {type: MobileNetV3_large_x1_0}", 1),
        ("PPMobileSeg", "backbone: {type: MobileSeg_Tiny}", 1),
        ("SegNeXt", "backbone: {type: MSCAN_T}, decoder_cfg: {channels: 64, ham_channels: 64}", 1),
        ("SFNet", "channels: 32, backbone: {type: ResNet18_vd, base_channels: 16, output_stride: 32}", 1),
        ("SmpFPN", "decoder_pyramid_channels: 32, backbone: {type: ResNet18, base_channels: 16}", 1),
        ("SmpUnet", "decoder_channels: [32, 32, 16, 16, 8], backbone: {type: ConvNeXt_atto}", 1),
        ("SmpUPerNet", "decoder_channels: 32, backbone: {type: MobileNetV3_large_100}", 1),
        ("STDCSeg", "use_boundary_8: false, backbone: {type: STDC1, base_channels: 16}", 3),
        ("UPerNet", "channels: 32, backbone: {type: ResNet18_vd, base_channels: 16, output_stride: 32}", 1),
    ]
}
CHOSEN = [word for word in sys.argv[2:] if not word.startswith("--")]
MODELS |= FURTHER_MODELS if FULL or CHOSEN else {}
TRANSFORMS = [
    "{type: Resize, target_size: [120, 90], keep_ratio: true, size_divisor: 16}",
    "{type: Resize, target_size: [70, 50], interp: CUBIC}",
    "{type: Resize, target_size: [70, 99], interp: NEAREST}",
    "{type: ResizeByLong, long_size: 150}, {type: Padding, target_size: [160, 152], im_padding_value: [1, 99, 250]}",
    "{type: ResizeByShort, short_size: 80, max_size: 150}, {type: PaddingToMultiple, size_divisor: 24}",
    "{type: LimitLong, min_long: 60, max_long: 250}, {type: PaddingByAspectRatio, aspect_ratio: 1.3}",
]
# All that a static file of a built-in model may hold. None of them computes a shape.
STATIC_OPS = {
    *("Conv", "ConvTranspose", "BatchNormalization", "MatMul", "Relu", "Sigmoid", "Softmax", "Exp", "Log"),
    *("Add", "Sub", "Mul", "Div", "AveragePool", "GlobalAveragePool", "MaxPool", "ReduceMax", "ReduceMean"),
    *("ReduceSum", "Concat", "Pad", "Reshape", "Resize", "Slice", "Transpose", "Gather", "Erf", "Sqrt"),
    *("Abs", "Clip", "HardSigmoid"),
}
WARPING_OPS = {"Cast", "Floor", "GatherND", "Max", "Min"}  # SFNet's.


def dyseg(folder, *arguments):
    plugin = [] if arguments[0] == "demo" else ["--plugin", BUILD / "lib/libsmall_unet.so"]
    subprocess.run([PROGRAM, *arguments, *plugin], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def train(folder, name, *arguments):
    small_crops = "train_dataset.transforms.1.crop_size=[64, 64]"
    dyseg(folder, "train", "--config", DEMO_CONFIG, "--save_dir", name, "--opts", small_crops, *arguments)


def exported(folder, file, *flags):
    dyseg(folder, "export", "--output", file, *map(str, flags))
    onnx.checker.check_model(folder / file, full_check=True)
    return folder / file


def image_and_logits(folder, size, *flags):
    image = Image.open(folder / "datasets/demo/images/val_000.png").resize(size[::-1])
    image.save(folder / "image.png")
    dyseg(folder, "infer", "image.png", "--save_dir", "result", "--save_logits", *flags)
    return np.asarray(image, "float32").transpose(2, 0, 1).copy(), np.load(folder / "result/logits/image.npy")


def error_of(found, expected):
    return norm(found - expected) / norm(expected)


def check_export(report, folder, name):
    # A network that is still random amplifies any rounding, fifty layers of it a hundredfold. So each learns a little.
    train(
        folder, name, *MODELS[name], "--iters", "150", "--learning_rate", "0.002" if name in FURTHER_MODELS else "0.01"
    )
    session = onnxruntime.InferenceSession(exported(folder, "model.onnx", "--model_path", name))
    names = json.loads(session.get_modelmeta().custom_metadata_map["class_names"])
    expected_names = (folder / "datasets/demo/class_names.txt").read_text().splitlines()
    report.check(f"{name}: class names", len(names), names == expected_names, "as the data set's")
    for size in SIZES:
        pixels, expected = image_and_logits(folder, size, "--model_path", name)
        logits, labels = session.run(["logits", "labels"], {"image": np.stack([255 - pixels, pixels])})
        assert np.array_equal(labels, logits.argmax(1))
        other, same = (error_of(found, expected) for found in logits)
        largest = f"{np.abs(logits[1] - expected).max():.1e} at most, on logits up to {np.abs(expected).max():.0f}"
        report.at_most(f"{name} at {size} ({largest}), relative L2", same, 1e-4)
    report.above(f"{name}: another image's logits", other, 1e-2)
    check_static(report, folder, name, pixels[None], expected)
    check_rounded(report, folder, name, session)


def check_rounded(report, folder, name, session):
    """Calibrates on the very image that it scores, so that the error is the rounding's alone.

    int8 cuts off what its calibration did not meet, and how much that is in a barely trained model changes with the
    number of threads that trained it.
    """
    for part in ("images", "labels"):
        scene = Image.open(folder / f"datasets/demo/{part}/val_000.png")
        scene.resize((104, 72), Image.NEAREST).save(folder / f"one_of_{part}.png")
    (folder / "one.txt").write_text(f"{folder}/one_of_images.png {folder}/one_of_labels.png\n")
    config = ["--config", DEMO_CONFIG, "--opts", *MODELS[name], f"train_dataset.train_path={folder}/one.txt"]
    config += ["train_dataset.transforms=[{type: Normalize}]"]
    image = {"image": np.asarray(Image.open(folder / "one_of_images.png"), "float32").transpose(2, 0, 1)[None]}
    expected = session.run(["logits"], image)[0]
    for dtype, most_bytes, most_error in [("float16", 0.55, 1e-2), ("int8", 0.4, 0.2)]:
        small = exported(
            folder, "small.onnx", "--model_path", name, "--dtype", dtype, "--calibration_images", 2, *config
        )
        found = onnxruntime.InferenceSession(small).run(["logits"], image)[0]
        report.at_most(f"{name} in {dtype}: relative L2", error_of(found, expected), most_error)
        if name.startswith("ResNet"):
            report.at_most(
                f"{name} in {dtype}: share of the bytes",
                small.stat().st_size / (folder / "model.onnx").stat().st_size,
                most_bytes,
            )

    static = ["--input_shape", *image["image"].shape, "--output_op", "none", "--calibration_images", 2]
    small = exported(folder, "small.onnx", "--model_path", name, "--dtype", "int8", *static, *config)
    network = cv2.dnn.readNetFromONNX(str(small))
    network.setInput(np.ascontiguousarray(image["image"]))
    report.at_most(f"{name} in int8, in OpenCV: relative L2", error_of(network.forward(), expected), 0.2)


def check_calibration(report, folder):
    """On an image that it has not met. UNet learns alike on any number of threads."""
    job = ["--model_path", "UNet", "--config", DEMO_CONFIG, "--opts", *MODELS["UNet"]]
    job += ["train_dataset.transforms.1.crop_size=[64, 64]"]
    pixels, expected = image_and_logits(folder, SIZES[1], *job)
    small = exported(folder, "small.onnx", "--dtype", "int8", "--calibration_images", 16, *job)
    found = onnxruntime.InferenceSession(small).run(["logits"], {"image": pixels[None]})[0]
    report.at_most("int8, calibrated on training crops: relative L2", error_of(found[0], expected), 0.2)


def check_static(report, folder, name, pixels, expected):
    path = exported(folder, "static.onnx", "--model_path", name, "--output_op", "none", "--input_shape", *pixels.shape)
    others = {node.op_type for node in onnx.load(path).graph.node} - STATIC_OPS
    others -= WARPING_OPS if name == "SFNet" else set()
    report.at_most(f"{name}, static: unusual nodes {sorted(others)}", len(others), 0)
    network = cv2.dnn.readNetFromONNX(str(path))
    network.setInput(pixels)
    answers = {
        "ONNX Runtime": onnxruntime.InferenceSession(path).run(None, {"image": pixels})[0],
        "OpenVINO": openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(pixels)[0],
        "OpenCV": network.forward(),
    }
    for runtime, found in answers.items():
        report.at_most(f"{name}, static, in {runtime}: relative L2", error_of(found, expected), 1e-4)


def check_transforms(report, folder):
    for transforms in TRANSFORMS:
        job = ["--model_path", "UNet", "--config", DEMO_CONFIG, "--opts", *MODELS["UNet"]]
        job += [f"val_dataset.transforms=[{transforms}, {{type: Normalize}}]"]
        job += [f"{part}_dataset.value_range=[[0, 255], [-9, 300], [20, 200]]" for part in ("train", "val")]
        job += ["val_dataset.accept=other_normalize"]
        free = onnxruntime.InferenceSession(exported(folder, "free.onnx", *job))
        errors = []
        for size in SIZES:
            pixels, expected = image_and_logits(folder, size, *job)
            fixed = onnxruntime.InferenceSession(
                exported(folder, "fixed.onnx", *job, "--input_shape", 1, *pixels.shape)
            )
            errors += [error_of(each.run(["logits"], {"image": pixels[None]})[0], expected) for each in (free, fixed)]
        report.at_most(f"{transforms}: relative L2", max(errors), 1e-4)


def check_output_ops(report, folder):
    pixels, logits = image_and_logits(folder, SIZES[0], "--model_path", "UNet")
    labels, probabilities = (
        onnxruntime.InferenceSession(exported(folder, "op.onnx", "--model_path", "UNet", "--output_op", op)).run(
            None, {"image": pixels[None]}
        )
        for op in ("argmax", "softmax")
    )
    assert len(labels) == len(probabilities) == 1 and labels[0].dtype == "int32"
    report.at_most("argmax: share of pixels that differ", (labels[0] != logits.argmax(0)).mean(), 1e-3)
    report.at_most("softmax: relative L2", error_of(probabilities[0], np.exp(logits) / np.exp(logits).sum(0)), 1e-4)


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
        for name in CHOSEN or MODELS:
            check_export(report, folder, name)
        if CHOSEN:
            return report.finish()
        check_calibration(report, folder)
        check_transforms(report, folder)
        check_output_ops(report, folder)
        check_op_forms(report, folder)
        check_events(report, folder)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
