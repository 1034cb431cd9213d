"""Times dyseg and a peer in alternating turns, so that the machine's drift hits both."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from timing import MARK

HERE = Path(__file__).resolve().parent
CONFIGS = HERE.parents[1] / "configs"
BEYOND_DRIFT = 5  # A peer that is so many times slower gets no further turn.


@dataclass
class Timing:
    name: str
    seconds: list[float] = field(default_factory=list)
    peak_mib: int = 0
    multiply_adds: float = 0
    ratio: float = 1  # The median, over its turns, of its time over dyseg's.

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


Turn = Callable[[int], list[float]]  # The seconds of so many repeats.


@dataclass
class Program:
    """Each of its turns adds to its timing."""

    timing: Timing
    run: Turn

    def turn(self, repeats: int) -> float:
        seconds = self.run(repeats)
        self.timing.seconds += seconds
        return statistics.median(seconds)


def processor() -> str:
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    flags = [flag for flag in ("avx2", "avx512f", "avx512_bf16", "amx_bf16") if flag in facts.get("flags", "").split()]
    return f"{facts.get('model name')}, family {facts.get('cpu family')}, model {facts.get('model')}: {' '.join(flags)}"


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=os.path.abspath, help="CamVid's folder, with train.txt")
    for program in ("dyseg", "torch", "paddle", "runtimes"):
        parser.add_argument(f"--{program}", type=os.path.abspath, required=True)
    parser.add_argument("--variants", nargs="+", default=["nchw", "channels_last", "compile"], help="PyTorch's")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    return parser


class Bench:
    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self.arguments, self.scratch = arguments, scratch
        print(f"{arguments.threads} threads of {processor()}")

    @contextmanager
    def process(self, timing: Timing, words: Sequence[object]) -> Iterator[tuple[IO[str], IO[str]]]:
        """Gives its input and output. Its peak resident memory goes to `timing`."""
        environment = os.environ | {"OMP_NUM_THREADS": str(self.arguments.threads), "CUDA_VISIBLE_DEVICES": ""}
        command, pipe = [str(word) for word in words], subprocess.PIPE
        with tempfile.TemporaryFile("w+") as errors:
            child = subprocess.Popen(
                command, cwd=self.scratch, env=environment, stdin=pipe, stdout=pipe, stderr=errors, text=True
            )
            assert child.stdin is not None and child.stdout is not None
            try:
                yield child.stdin, child.stdout
            finally:
                child.stdin.close()
                child.stdout.read()
                _, status, usage = os.wait4(child.pid, 0)
                timing.peak_mib = max(timing.peak_mib, usage.ru_maxrss >> 10)
                if status != 0:
                    errors.seek(0)
                    sys.exit(f"{' '.join(command)} failed:\n{errors.read()[-3000:]}")

    def run(self, *words: object, timing: Timing | None = None) -> None:
        with self.process(timing or Timing(""), words):
            pass

    def dyseg(self, job: str, work: str, precision: str = "fp32") -> Program:
        timing = Timing(f"dyseg {precision}")
        flags = ["--config", CONFIGS / f"{job}.yml", "--work", work, "--precision", precision, "--json", "times.json"]

        def run(repeats: int) -> list[float]:
            data = f"train_dataset.dataset_root={self.arguments.data}"
            self.run(self.arguments.dyseg, "bench", *flags, "--repeats", repeats, "--opts", data, timing=timing)
            result = json.loads((self.scratch / "times.json").read_text())
            timing.multiply_adds = result["multiply_adds"]
            return list(result["seconds"])

        return Program(timing, run)

    @contextmanager
    def peer(self, name: str, python: Path, script: str, *words: object) -> Iterator[Program]:
        """It waits between its turns, so that it starts and compiles only once."""
        timing = Timing(name)
        with self.process(timing, [python, HERE / script, *words]) as (orders, answers):

            def run(repeats: int) -> list[float]:
                print(repeats, file=orders, flush=True)
                return list(json.loads(next(line for line in answers if line.startswith(MARK)).removeprefix(MARK)))

            yield Program(timing, run)

    def alternate(self, ours: Program, other: Program, repeats: int) -> Timing:
        ratios = []
        for _ in range(self.arguments.turns):
            ratios.append(other.turn(repeats) / ours.turn(repeats))
            if ratios[-1] > BEYOND_DRIFT:
                break
        other.timing.ratio = statistics.median(ratios)
        return other.timing

    def against(self, ours: Program, repeats: int, name: str, python: Path, script: str, *words: object) -> Timing:
        with self.peer(name, python, script, *words) as peer:
            return self.alternate(ours, peer, repeats)

    def runtimes(self, ours: Program, repeats: int, path: str, precision: str = "fp32") -> list[Timing]:
        names = {"OpenVINO": "openvino"} | ({"ONNX Runtime": "onnxruntime"} if precision == "fp32" else {})
        return [
            self.against(ours, repeats, name, self.arguments.runtimes, "runtime_peer.py", path, runtime, precision)
            for name, runtime in names.items()
        ]


def judge(ratio: float, target: float, against: str = "the fastest peer") -> bool:
    print(
        f"\n{'ok' if ratio >= target else 'SHORT'}: {ratio:.2f} times {against}; the target is {target:g}", flush=True
    )
    return ratio >= target
