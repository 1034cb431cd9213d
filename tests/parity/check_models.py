"""Compares dyseg's other models, losses and recipes with PaddleSeg's.

Usage: check_models.py PROGRAM [--even] [--full] [--names | NAME...]

Without --full, each model has the thinnest backbone that PaddleSeg has for it. It trains at an odd size, and with
--even or --full at an even one too.
"""

import peer

# isort: split
import sys
import tempfile
from pathlib import Path

import numpy as np
import paddle
from job import OPTIMIZER, Job, error_ratios, train_dyseg
from report import Report, norm

CLASSES = 5
PEER_RUNS = 5
FULL = "--full" in sys.argv
SIZES = {"even": (128, 96), "odd": (107, 91)} if FULL else {"even": (96, 64), "odd": (75, 67)}
TRAINED = list(SIZES) if FULL or "--even" in sys.argv else ["odd"]
RESNET = {"type": "ResNet50_vd", "multi_grid": [1, 2, 4]} if FULL else {"type": "ResNet18_vd", "output_stride": 16}
HRNET = {"type": "HRNet_W18" if FULL else "HRNet_W18_Small_V1"}
STDC = {"type": "STDC2" if FULL else "STDC1"}
MIX = {"type": "MixVisionTransformer_B2" if FULL else "MixVisionTransformer_B0"}
TINY = {"type": "MobileSeg_Tiny", "inj_type": "AAM", "out_feat_chs": [32, 64, 128]}
BASE = {"type": "MobileSeg_Base", "inj_type": "AAMSx8", "out_feat_chs": [64, 128, 192]}
HAMBURGER = {"channels": 64, "ham_channels": 128, "ham_kwargs": {"MD_R": 8, "RAND_INIT": False}}
SCALES, UPER = {"scale_ratios": [0.75, 0.5]}, {"channels": 32, "enable_auxiliary_loss": True}
RATIOS = [1, 2, 3, 12]  # Such that most taps lie inside these small maps.
RESIDUAL_ENDS = rf"bb_\d_\d+\.conv{2 if FULL else 1}\.|branch_layer_\d_\d\.conv2\.|\.conv3\."

# Each with the coefficients of its outputs.
MODELS = {
    "DeepLabV3": ({"type": "DeepLabV3", "backbone": RESNET, "aspp_ratios": RATIOS}, [1]),
    "DeepLabV3P": ({"type": "DeepLabV3P", "backbone": RESNET, "aspp_ratios": RATIOS}, [1]),
    "UNet": ({"type": "UNet"}, [1]),
    "FCN": ({"type": "FCN", "backbone": HRNET}, [1]),
    "OCRNet": ({"type": "OCRNet", "backbone": HRNET, "backbone_indices": [0]}, [1, 0.4]),
    "PPLiteSeg": ({"type": "PPLiteSeg", "backbone": STDC}, [1, 0.7, 0.4]),
    "SegFormer": ({"type": "SegFormer", "backbone": MIX, "embedding_dim": 256 if FULL else 32}, [1]),
    "SegNeXt": ({"type": "SegNeXt", "backbone": {"type": "MSCAN_T"}, "decoder_cfg": HAMBURGER}, [1]),
    "BiSeNetV2": ({"type": "BiSeNetV2"}, [1, 0.9, 0.8, 0.7, 0.6]),
    "FastSCNN": ({"type": "FastSCNN"}, [1, 0.4]),
    "STDCSeg": ({"type": "STDCSeg", "backbone": STDC}, [1, 0.7, 0.4, 0.9]),
    "SFNet": ({"type": "SFNet", "backbone": RESNET, "backbone_indices": [0, 1, 2, 3]}, [1]),
    "LRASPP": ({"type": "LRASPP", "backbone": {"type": "MobileNetV3_large_x1_0_os8"}}, [1]),
    "LPSNet": ({"type": "LPSNet", "depths": [1, 2, 2, 2, 2], "channels": [8, 16, 24, 32, 32]} | SCALES, [1]),
    "PPMobileSeg": ({"type": "PPMobileSeg", "backbone": TINY}, [1]),
    "GCNet": ({"type": "GCNet", "backbone": RESNET, "gc_channels": 64}, [1, 0.4]),
    "UPerNet": ({"type": "UPerNet", "backbone": RESNET, "backbone_indices": [0, 1, 2, 3]} | UPER, [1, 0.4]),
}
ARMS = ["UAFM", "UAFM_SpAtten_S", "UAFM_ChAtten", "UAFM_ChAtten_S", "UAFMMobile", "UAFMMobile_SpAtten"]
# For their logits alone.
VARIANTS = [
    {"type": "UNet", "use_deconv": True},
    {"type": "DeepLabV3P", "backbone": RESNET, "align_corners": True},
    {
        "type": "FCN",
        "backbone": {"type": "HRNet_W18_Small_V2", "padding_same": False, "align_corners": True},
        "channels": 24,
        "bias": False,
    },
    {
        "type": "PPLiteSeg",
        "backbone": STDC,
        "resize_mode": "nearest",
        "backbone_indices": [1, 2, 3, 4],
        "arm_out_chs": [24],
        "seg_head_inter_chs": [16],
    },
    {"type": "PPMobileSeg", "backbone": BASE, "head_use_dw": False},
    {"type": "LRASPP", "backbone": {"type": "MobileNetV3_large_x1_0"}, "resize_mode": "nearest"},
    {"type": "BiSeNetV2", "lambd": 0.5, "align_corners": True},
    *({"type": "PPLiteSeg", "backbone": STDC, "arm_type": arm} for arm in ARMS),
    *([{"type": "OCRNet", "backbone": {"type": "HRNet_W48"}, "backbone_indices": [0]}] if FULL else []),
]
GROUPS = [{"name": "norm", "weight_decay_mult": 0.0}, {"name": "head", "lr_mult": 10.0, "weight_decay_mult": 3.0}]
RECIPES = {
    "top_k_percent_pixels": ({"type": "CrossEntropyLoss", "top_k_percent_pixels": 0.3}, {}),
    "top k with ignored pixels": ({"type": "CrossEntropyLoss", "top_k_percent_pixels": 0.9}, {}),
    # Without pos_weight, which Paddle 2.6 gets wrong: with 2.5, a missed yes at the logit -2 costs 2.32, not 5.32.
    "BCELoss": ({"type": "BCELoss", "weight": "dynamic"}, {}),
    "FocalLoss": ({"type": "FocalLoss", "alpha": 0.3, "gamma": 1.5}, {}),
    "custom_cfg and ClipGradByGlobalNorm": (
        {"type": "CrossEntropyLoss"},
        {
            "weight_decay": 0.01,
            "custom_cfg": GROUPS,
            "grad_clip_cfg": {"name": "ClipGradByGlobalNorm", "clip_norm": 0.1},
        },
    ),
    "ClipGradByNorm": ({"type": "CrossEntropyLoss"}, {"grad_clip_cfg": {"name": "ClipGradByNorm", "clip_norm": 0.02}}),
    "ClipGradByValue": ({"type": "CrossEntropyLoss"}, {"grad_clip_cfg": {"name": "ClipGradByValue", "max": 0.002}}),
}


def start_job(root, model, coefficients, train_size, val_sizes, classes=CLASSES):
    losses = ["CrossEntropyLoss"] * len(coefficients)
    if model["type"] == "STDCSeg":
        losses[-1] = "DetailAggregateLoss"
    settings = {"model": model, "loss": {"types": [{"type": loss} for loss in losses], "coef": coefficients}}
    job = Job(Path(sys.argv[1]).resolve(), root, settings, classes, train_size, val_sizes)
    peer.write_random_weights(job.config, job.weights, RESIDUAL_ENDS)
    return job


def logit_errors(job):
    job.dyseg("infer", "val.txt", "--save_logits", "--save_dir", "result", "--model_path", job.weights)
    expected = peer.logits_of(job.config, job.weights)
    # Against what varies over the image, as biases alone would agree.
    return [
        norm(np.load(job.root / f"result/logits/val{i}.npy") - z) / norm(z - z.mean((1, 2), keepdims=True))
        for i, z in enumerate(expected)
    ]


def check_model(report, root, name):
    for parity, size in SIZES.items():
        job = start_job(root, *MODELS[name], size, [size])
        report.at_most(f"{name}, {parity} size: logits, relative L2", logit_errors(job)[0], 1e-4)
        if parity not in TRAINED:
            continue
        # These are so thin that one ReLU which rounds the other way outweighs all else, in either program.
        if MODELS[name][0].get("backbone") in (HRNET, STDC) or name == "FastSCNN":
            nearest = peer.keep_relu_inputs_from_zero(job.config, job.weights)
            report.above(f"{name}, {parity} size: the ReLU input nearest to zero", nearest, 1e-4)
        start = paddle.load(str(job.weights), return_numpy=True)
        singles = [peer.training(job.config, job.weights, "float32", 1, nudge) for nudge in range(PEER_RUNS)]
        double = peer.training(job.config, job.weights, "float64", 1)
        # A transformer's updates are so small that the weights' own rounding would hide an error in them.
        quantities = ["first update", *["gradients"] * (name == "SegFormer")]
        ratios = error_ratios(train_dyseg(job, start), singles, double, start, quantities)
        for quantity, (overall, worst) in ratios.items():
            report.at_most(f"{name}, {parity} size: {quantity}, times the peer's float32 error", overall, 10)
            report.at_most(f"{name}, {parity} size: the same for the worst tensor", worst, 10)


def check_variants(report, root):
    for model in VARIANTS:
        sizes = [SIZES["even"]] if model.get("use_deconv") else list(SIZES.values())
        job = start_job(root, model, [1], SIZES["even"], sizes)
        report.at_most(f"{model}: logits, relative L2", max(logit_errors(job)), 1e-4)


def check_recipes(report, root):
    """In float32, because PaddleSeg's other losses take no float64. Leaving a recipe out changes far more."""
    model = MODELS["FCN"][0]
    job = start_job(root, model, [1], SIZES["even"], [SIZES["even"]], classes=2)
    start = paddle.load(str(job.weights), return_numpy=True)
    for name, (loss, optimizer) in RECIPES.items():
        job.configure({"model": model, "loss": {"types": [loss], "coef": [1]}, "optimizer": OPTIMIZER | optimizer})
        theirs, ours = peer.training(job.config, job.weights, "float32", 1), train_dyseg(job, start)
        report.at_most(f"{name}: loss, relative", abs(ours["losses"][0] / theirs["losses"][0] - 1), 1e-4)
        found, expected = (
            np.concatenate([(run["states"][0][key] - start[key]).ravel() for key in theirs["gradients"]])
            for run in (ours, theirs)
        )
        report.at_most(f"{name}: first update, relative L2", norm(found - expected) / norm(expected), 1e-2)


def main():
    report = Report()
    others = {"variants": check_variants, "recipes": check_recipes}
    if "--names" in sys.argv:
        print(*others, *MODELS)
        return 0
    for name in [word for word in sys.argv[2:] if not word.startswith("--")] or [*MODELS, *others]:
        with tempfile.TemporaryDirectory() as folder:
            others[name](report, Path(folder)) if name in others else check_model(report, Path(folder), name)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
