"""Runs the program in a scratch folder, and keeps the score."""

import json
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CONFIGS = Path(__file__).resolve().parents[2] / "configs"
REFERENCE, SMALL = CONFIGS / "pspnet_resnet50_vd.yml", CONFIGS / "camvid_small.yml"

RESERVE_MIB = 28  # What a plan holds for code that a job normally does not run.


@dataclass
class Run:
    log: str
    seconds: float
    peak_mib: int

    @property
    def planned_mib(self) -> int:
        return max(int(number) for number in re.findall(r"Planned peak memory of \w+: (\d+) MiB", self.log))


@dataclass
class Harness:
    program: Path
    camvid: Path
    scratch: Path
    failures: int = 0

    def run(self, *words: object, data: Path | None = None, opts: str = "", launcher: str = "") -> Run:
        """With a config, the data sets are those in `data`, by default CamVid. `opts` go to --opts."""
        command = [*launcher.split(), str(self.program), *map(str, words)]
        command += [] if words[0] == "import" else ["--device", "cpu"]
        if "--config" in command:
            roots = [f"{split}_dataset.dataset_root={data or self.camvid}" for split in ("train", "val")]
            command += ["--opts", *roots, *opts.split()]
        # Through GNU time, because a direct child's peak would start at this process's own.
        timed = ["/usr/bin/time", "--format=%M", "--output=peak", *command]
        start = time.perf_counter()
        result = subprocess.run(timed, cwd=self.scratch, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            sys.exit(f"{' '.join(command)} failed:\n{result.stdout[-2000:]}{result.stderr}")
        return Run(result.stdout, time.perf_counter() - start, int((self.scratch / "peak").read_text()) >> 10)

    def records(self, save_dir: str, kind: str) -> list[dict[str, Any]]:
        lines = (self.scratch / save_dir / "metrics.jsonl").read_text().splitlines()
        return [record for record in map(json.loads, lines) if record["kind"] == kind]

    def expect(self, name: str, value: float, least: float = 0, most: float = float("inf")) -> None:
        passed = least <= value <= most
        self.failures += not passed
        print(f"{'ok  ' if passed else 'FAIL'} {name}: {value:.4g} (from {least:g} to {most:g})", flush=True)

    def expect_memory(self, name: str, run: Run, limit_mib: int) -> None:
        self.expect(f"{name}, in {run.seconds:.0f} s: peak MiB", run.peak_mib, most=limit_mib)
        self.expect(
            f"{name}: planned {run.planned_mib} MiB, without its reserve, over the peak",
            (run.planned_mib - RESERVE_MIB) / run.peak_mib,
            0.85,
            1.15,
        )
