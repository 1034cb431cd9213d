"""Times dyseg beside its peers, on the same threads, and prints a table for each kind of work. See run.sh."""

import statistics
import sys
import tempfile
from pathlib import Path

from timing import seconds_of
from turns import CONFIGS, HERE, Bench, Program, Timing, judge, make_parser, processor

REFERENCE, SMALL = "pspnet_resnet50_vd", "camvid_small"
# The other models, and how many more repeats each gets.
MODELS = {
    "deeplabv3_resnet50_vd": 1,
    "deeplabv3p_resnet50_vd": 1,
    "unet": 1,
    "fcn_hrnet_w18": 3,
    "ocrnet_hrnet_w18": 2,
    "pp_liteseg_stdc1": 7,
}
LEAST_MEANS, LEAST_RATIO = {"train": 2.0, "infer": 1.5}, 1.2  # Over those models, and of each.
SGEMM_OPERATIONS = 2 * 3072**3
# The least ratio against the fastest peer, and how many more repeats than --repeats the short works get.
WORKS = {"train": (3.0, 1), "infer": (2.5, 2), "small": (2.0, 7), "load": (2.0, 50), "start": (10.0, 2)}
# In bf16: the job, its work, its repeats, and the least ratio with AMX. Without that, it is 1 for the reference job.
BF16_WORKS = {
    "train": (REFERENCE, "train", 1, 2.5),
    "infer": (REFERENCE, "infer", 4, 1.3),
    "dinov2": ("camvid_dinov2", "train", 4, 1.3),
    "deeplab": ("deeplabv3p_resnet50_vd", "infer", 4, 1.0),
    "liteseg": ("pp_liteseg_stdc1", "infer", 20, 1.0),
}


class Comparison:
    def __init__(self, bench: Bench) -> None:
        self.bench, self.arguments = bench, bench.arguments
        with bench.peer("SGEMM", self.arguments.torch, "torch_peer.py", SMALL, "sgemm", "nchw", "fp32") as sgemm:
            self.sgemm_rate = SGEMM_OPERATIONS / min(sgemm.run(10))
        print(f"PyTorch's SGEMM peaks at {self.sgemm_rate / 1e9:.0f} GFLOP/s")

    def whole_command(self, name: str, *words: object) -> Program:
        timing = Timing(name)
        self.bench.run(*words)
        return Program(timing, lambda repeats: seconds_of(lambda: self.bench.run(*words, timing=timing), repeats))

    def start_to_mask(self, repeats: int) -> list[Timing]:
        program, script = self.arguments.dyseg, [self.arguments.torch, HERE / "torch_infer.py", "demo.pt"]
        self.bench.run(program, "demo", "datasets/demo")
        self.bench.run(program, "train", "--config", CONFIGS / "demo.yml", "--iters", 1)
        self.bench.run(*script)
        image = "datasets/demo/images/val_000.png"
        ours = self.whole_command("dyseg", program, "infer", image)
        return [
            ours.timing,
            self.bench.alternate(ours, self.whole_command("PyTorch", *script, image, "mask.png"), repeats),
        ]

    def torch_modes(self, ours: Program, job: str, work: str, repeats: int) -> list[Timing]:
        return [
            self.bench.against(
                ours,
                repeats,
                f"PyTorch {variant}",
                self.arguments.torch,
                "torch_peer.py",
                job,
                work,
                variant,
                self.arguments.precision,
            )
            for variant in self.arguments.variants
        ]

    def runtimes(self, ours: Program, job: str, repeats: int) -> list[Timing]:
        self.bench.run(self.arguments.torch, HERE / "torch_export.py", job)
        return self.bench.runtimes(ours, repeats, f"{job}.onnx", self.arguments.precision)

    def timings(self, kind: str) -> list[Timing]:
        repeats = self.arguments.repeats * WORKS[kind][1]
        if kind == "start":
            return self.start_to_mask(repeats)
        job, work = (SMALL, "train") if kind == "small" else (REFERENCE, kind)
        ours = self.bench.dyseg(job, work)
        rows = [ours.timing]
        if work == "infer":
            rows += self.runtimes(ours, job, repeats)
        if work != "load":
            rows += self.torch_modes(ours, job, work, repeats)
        paddle = (self.arguments.paddle, "paddle_peer.py", CONFIGS / f"{job}.yml", self.arguments.data, work)
        return [*rows, self.bench.against(ours, repeats, "PaddleSeg", *paddle)]

    def compare_models(self, work: str) -> bool:
        ratios = []
        for job, times in MODELS.items():
            repeats = self.arguments.repeats * times * (5 if work == "infer" else 1)
            ours = self.bench.dyseg(job, work)
            peers = self.runtimes(ours, job, repeats) if work == "infer" else self.torch_modes(ours, job, work, repeats)
            ratios.append(self.print_table(f"{job} {work}", [ours.timing, *peers]))
            judge(ratios[-1], LEAST_RATIO)
        print("\nThe geometric mean of those:")
        return judge(statistics.geometric_mean(ratios), LEAST_MEANS[work]) and min(ratios) >= LEAST_RATIO

    def compare_bf16(self, kind: str) -> bool:
        job, work, times, with_amx = BF16_WORKS[kind]
        repeats = self.arguments.repeats * times
        ours = self.bench.dyseg(job, work, "bf16")
        own = self.bench.alternate(ours, self.bench.dyseg(job, work), repeats)
        peers = self.runtimes(ours, job, repeats) if work == "infer" else []
        if work == "train" or job == REFERENCE:
            peers += self.torch_modes(ours, job, work, repeats)
        self.print_table(f"{job} {work}", [ours.timing, own, *peers])
        target = with_amx if "amx_bf16" in processor() else 1 if job == REFERENCE else None
        leads = target is None or judge(min(peer.ratio for peer in peers), target)
        return judge(own.ratio, 1, "its own float32") and leads

    def compare(self, kind: str) -> bool:
        """Returns whether the targets hold."""
        if self.arguments.precision == "bf16":
            return self.compare_bf16(kind)
        if kind == "dinov2":
            ours = self.bench.dyseg("camvid_dinov2", "train")
            peers = self.torch_modes(ours, "camvid_dinov2", "train", 5 * self.arguments.repeats)
            return judge(self.print_table(kind, [ours.timing, *peers]), LEAST_RATIO)
        if kind.startswith("models_"):
            return self.compare_models(kind.removeprefix("models_"))
        return judge(self.print_table(kind, self.timings(kind)), WORKS[kind][0])

    def print_table(self, kind: str, rows: list[Timing]) -> float:
        """Returns the ratio to the fastest peer. The share of SGEMM counts the operations of direct convolutions."""
        operations = 2 * rows[0].multiply_adds
        print(f"\n| {kind} | Median s | Range s | Against dyseg | Peak MiB | Share of SGEMM |\n" + "|---" * 6 + "|")
        for row in rows:
            share = f"{operations / row.median / self.sgemm_rate:.0%}" if operations else ""
            spread = f"{min(row.seconds):.3g} to {max(row.seconds):.3g}"
            print(f"| {row.name} | {row.median:.3g} | {spread} | {row.ratio:.2f} | {row.peak_mib} | {share} |")
        return min(row.ratio for row in rows[1:])


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--works", nargs="+")
    parser.add_argument("--repeats", type=int, default=1, help="in a turn")
    arguments = parser.parse_args()
    usual = list(BF16_WORKS if arguments.precision == "bf16" else WORKS)
    known = usual if arguments.precision == "bf16" else [*usual, "models_train", "models_infer", "dinov2"]
    if set(arguments.works or []) - set(known):
        parser.error(f"--works takes {', '.join(known)}")
    with tempfile.TemporaryDirectory() as scratch:
        comparison = Comparison(Bench(arguments, Path(scratch)))
        results = [comparison.compare(kind) for kind in arguments.works or usual]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
