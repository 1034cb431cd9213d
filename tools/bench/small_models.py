"""Times the small models and smp's decoders beside their libraries and two runtimes. See small_models.sh."""

import statistics
import sys
import tempfile
from pathlib import Path

from turns import CONFIGS, Bench, Program, Timing, judge, make_parser

# Each config, and its decoder and encoder if it is smp's.
MODELS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("segnext_t", "bisenet_v2", "fast_scnn", "stdc1_seg", "sfnet_resnet18_vd"), ()),
    **dict.fromkeys(("lraspp_mobilenet_v3", "lpsnet_m", "pp_mobileseg_tiny", "upernet_resnet50_vd"), ()),
    "gcnet_resnet50_vd": (),
    "smp_unet_mobilenet_v3": ("Unet", "tu-mobilenetv3_large_100"),
    "smp_fpn_resnet50": ("FPN", "resnet50"),
    "smp_upernet_convnext_tiny": ("UPerNet", "tu-convnext_tiny"),
}
LEAST_MEANS, LEAST_RATIO = {"train": 1.5, "infer": 1.3}, 1.0
SECONDS_IN_A_TURN = 0.5


def peers_of(bench: Bench, ours: Program, job: str, work: str, repeats: int) -> list[Timing]:
    arguments, config = bench.arguments, CONFIGS / f"{job}.yml"
    few = max(repeats // 4, 1)  # These are the slow ones.
    if MODELS[job]:
        rows = [
            bench.against(ours, few, f"PyTorch {variant}", arguments.torch, "smp_peer.py", *MODELS[job], work, variant)
            for variant in (arguments.variants if work == "train" else ["channels_last"])
        ]
    else:
        rows = [bench.against(ours, few, "Paddle", arguments.paddle, "paddle_peer.py", config, arguments.data, work)]
    if work == "train":
        return rows
    changes = [f"train_dataset.dataset_root={arguments.data}", "train_dataset.transforms.1.crop_size=64"]
    bench.run(arguments.dyseg, "train", "--config", config, "--iters", 1, "--overwrite", "--opts", *changes)
    bench.run(arguments.dyseg, "export", "--input_shape", 1, 3, 512, 512, "--output_op", "argmax")
    return rows + bench.runtimes(ours, repeats, "model.onnx")


def compare(bench: Bench, work: str) -> bool:
    print(f"\n| {work} | dyseg s | Times as fast as the fastest | Each peer |\n" + "|---" * 4 + "|")
    ratios = []
    for job in bench.arguments.models:
        ours = bench.dyseg(job, work)
        peers = peers_of(bench, ours, job, work, max(round(SECONDS_IN_A_TURN / ours.turn(1)), 1))
        ratios.append(min(peer.ratio for peer in peers))
        others = ", ".join(f"{peer.name} {peer.ratio:.2f}" for peer in peers)
        print(f"| {job} | {ours.timing.median:.3g} | {ratios[-1]:.2f} | {others} |", flush=True)
    print("\nThe geometric mean, and the least:")
    return judge(statistics.geometric_mean(ratios), LEAST_MEANS[work]) & judge(min(ratios), LEAST_RATIO)


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--works", nargs="+", choices=LEAST_MEANS, default=list(LEAST_MEANS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments, Path(scratch))
        results = [compare(bench, work) for work in arguments.works]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
