"""Runs dyseg and its peers in turn, on the same threads, and prints a table for each kind of work. See run.sh."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
CONFIGS = HERE.parents[1] / "configs"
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


@dataclass
class Timing:
    name: str
    seconds: list[float]
    peak_mib: int
    multiply_adds: float = 0

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


class Bench:
    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self.arguments, self.scratch = arguments, scratch

    def run(self, *words: object) -> tuple[str, int]:
        """The command's output, and its peak resident memory in MiB."""
        environment = os.environ | {"OMP_NUM_THREADS": str(self.arguments.threads), "CUDA_VISIBLE_DEVICES": ""}
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
            command = [str(word) for word in words]
            process = subprocess.Popen(command, cwd=self.scratch, env=environment, stdout=out, stderr=errors)
            _, status, usage = os.wait4(process.pid, 0)
            out.seek(0)
            errors.seek(0)
            if status != 0:
                sys.exit(f"{' '.join(command)} failed:\n{errors.read()[-3000:]}")
            return out.read(), usage.ru_maxrss >> 10

    def peer(self, name: str, python: Path, script: str, *words: object) -> Timing:
        output, peak = self.run(python, HERE / script, *words)
        return Timing(name, json.loads(output.splitlines()[-1]), peak)

    def dyseg(self, job: str, work: str, repeats: int) -> Timing:
        flags = ["--config", CONFIGS / f"{job}.yml", "--work", work, "--repeats", repeats, "--json", "times.json"]
        _, peak = self.run(self.arguments.dyseg, "bench", *flags, "--opts", f"train_dataset.dataset_root={self.data}")
        result = json.loads((self.scratch / "times.json").read_text())
        return Timing("dyseg", result["seconds"], peak, result["multiply_adds"])

    @property
    def data(self) -> Path:
        return Path(self.arguments.data).resolve()

    def whole_command(self, name: str, repeats: int, *words: object) -> Timing:
        _, peak = self.run(*words)
        seconds = []
        for _ in range(repeats):
            start = time.perf_counter()
            self.run(*words)
            seconds.append(time.perf_counter() - start)
        return Timing(name, seconds, peak)

    def start_to_mask(self, repeats: int) -> list[Timing]:
        program, script = self.arguments.dyseg, [self.arguments.torch, HERE / "torch_infer.py", "demo.pt"]
        self.run(program, "demo", "datasets/demo")
        self.run(program, "train", "--config", CONFIGS / "demo.yml", "--iters", 1)
        self.run(*script)
        image = "datasets/demo/images/val_000.png"
        return [
            self.whole_command("dyseg", repeats, program, "infer", image),
            self.whole_command("PyTorch", repeats, *script, image, "mask.png"),
        ]

    def timings(self, kind: str) -> list[Timing]:
        repeats = self.arguments.repeats * WORKS[kind][1]
        if kind == "start":
            return self.start_to_mask(repeats)
        job, work = (SMALL, "train") if kind == "small" else (REFERENCE, kind)
        rows = [self.dyseg(job, work, repeats)]
        if work == "infer":
            rows.append(self.onnx_runtime(job, repeats))
        if work != "load":
            rows += self.torch_modes(job, work, repeats)
        config = CONFIGS / f"{job}.yml"
        return [
            *rows,
            self.peer("PaddleSeg", self.arguments.paddle, "paddle_peer.py", config, self.data, work, repeats),
        ]

    def torch_modes(self, job: str, work: str, repeats: int) -> list[Timing]:
        return [
            self.peer(f"PyTorch {variant}", self.arguments.torch, "torch_peer.py", job, work, variant, repeats)
            for variant in ("nchw", "channels_last", "compile")
        ]

    def onnx_runtime(self, job: str, repeats: int) -> Timing:
        self.run(self.arguments.torch, HERE / "onnx_peer.py", job)
        return self.peer("ONNX Runtime", self.arguments.torch, "onnx_peer.py", job, repeats)

    def compare_models(self, work: str, sgemm_rate: float) -> bool:
        ratios = []
        for job, times in MODELS.items():
            repeats = self.arguments.repeats * times * (5 if work == "infer" else 1)
            peers = [self.onnx_runtime(job, repeats)] if work == "infer" else self.torch_modes(job, work, repeats)
            ratios.append(print_table(f"{job} {work}", [self.dyseg(job, work, repeats), *peers], sgemm_rate))
            judge(ratios[-1], LEAST_RATIO)
        print("\nThe geometric mean of those:")
        return judge(statistics.geometric_mean(ratios), LEAST_MEANS[work]) and min(ratios) >= LEAST_RATIO

    def compare(self, kind: str, sgemm_rate: float) -> bool:
        """Returns whether the targets hold."""
        if kind == "dinov2":
            job, repeats = "camvid_dinov2", 5 * self.arguments.repeats
            rows = [self.dyseg(job, "train", repeats), *self.torch_modes(job, "train", repeats)]
            return judge(print_table(kind, rows, sgemm_rate), LEAST_RATIO)
        if kind.startswith("models_"):
            return self.compare_models(kind.removeprefix("models_"), sgemm_rate)
        return judge(print_table(kind, self.timings(kind), sgemm_rate), WORKS[kind][0])

    def sgemm_rate(self) -> float:
        timing = self.peer("SGEMM", self.arguments.torch, "torch_peer.py", SMALL, "sgemm", "nchw", 10)
        return SGEMM_OPERATIONS / min(timing.seconds)


def print_table(kind: str, rows: list[Timing], sgemm_rate: float) -> float:
    """Returns the ratio to the fastest peer. The share of SGEMM counts the operations of direct convolutions."""
    ours = rows[0]
    print(f"\n| {kind} | Median s | Range s | Against dyseg | Peak MiB | Share of SGEMM |\n" + "|---" * 6 + "|")
    for row in rows:
        share = f"{2 * ours.multiply_adds / row.median / sgemm_rate:.0%}" if ours.multiply_adds else ""
        spread = f"{min(row.seconds):.3g} to {max(row.seconds):.3g}"
        print(
            f"| {row.name} | {row.median:.3g} | {spread} | {row.median / ours.median:.2f} | {row.peak_mib} | {share} |"
        )
    return min(row.median for row in rows[1:]) / ours.median


def judge(ratio: float, target: float) -> bool:
    print(f"\n{'ok' if ratio >= target else 'SHORT'}: {ratio:.2f} times the fastest peer; the target is {target:g}")
    sys.stdout.flush()
    return ratio >= target


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="CamVid's folder, with train.txt")
    for program in ("dyseg", "torch", "paddle"):
        parser.add_argument(f"--{program}", type=os.path.abspath, required=True)
    parser.add_argument(
        "--works", nargs="+", choices=[*WORKS, "models_train", "models_infer", "dinov2"], default=list(WORKS)
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments, Path(scratch))
        rate = bench.sgemm_rate()
        print(f"{arguments.threads} threads; PyTorch's SGEMM peaks at {rate / 1e9:.0f} GFLOP/s")
        results = [bench.compare(kind, rate) for kind in arguments.works]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
