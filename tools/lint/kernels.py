"""Checks the share of wide accesses that `dyseg bench --device meta` gives against what nvcc has made of the kernels.

In each model's step in bf16, kernels with 16-byte loads and stores and without local memory must move 90% of the bytes.
"""

import argparse
import hashlib
import json
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

LEAST_SHARE = 0.9
WORTH_NAMING = 0.005
CONFIGS = [
    *("pspnet_resnet50_vd", "deeplabv3_resnet50_vd", "deeplabv3p_resnet50_vd", "unet", "fcn_hrnet_w18"),
    *("ocrnet_hrnet_w18", "pp_liteseg_stdc1", "segformer_b0", "camvid_dinov2"),
]
ACCESS = re.compile(r"\b(ld|st)((?:\.[a-zA-Z0-9:]+)*?)(?:\.v(\d))?\.[bfsu](\d+)\s")


def run(*command: str | Path) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        sys.exit(f"{shlex.join(map(str, command))} failed:\n{done.stdout}")
    return done.stdout


def functor_of(signature: str) -> str:
    """As `dyseg bench` names it: the first argument of the __global__ template."""
    name = re.sub(r"dyseg::|detail::|\(anonymous namespace\)::", "", signature).partition("<")[2]
    depth = 0
    for end, letter in enumerate(name):
        depth += (letter == "<") - (letter == ">")
        if depth < 0 or (depth == 0 and letter == ","):
            return name[:end].strip()
    return name


def local_bytes(ptx: str, ptxas: Path, cache: Path) -> dict[str, int]:
    """By symbol. Only ptxas knows whether a kernel's registers suffice."""
    report = cache / hashlib.sha256((run(ptxas, "--version") + ptx).encode()).hexdigest()
    if not report.exists():
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "kernels.ptx")
            source.write_text(ptx)
            target = re.findall(r"\.target (sm_\w+)", ptx)[0]
            report.write_text(run(ptxas, f"-arch={target}", "-v", source, "-o", source.with_suffix(".cubin")))
    found = re.findall(r"properties for (\w+)\n\s*(\d+) bytes stack frame", report.read_text())
    return {symbol: int(stack) for symbol, stack in found}


def faults_in(built: Path, ptxas: Path, cache: Path) -> dict[str, str]:
    """For each kernel in an object file, why it is not wide, or ""."""
    texts = re.findall(rb"\.version \d[^\0]*", built.read_bytes())
    ptx = texts[-1].decode() if texts else ""
    parts = re.split(r"\.entry (\w+)\(", ptx)
    if len(parts) == 1:
        return {}
    local = local_bytes(ptx, ptxas, cache)
    faults = {}
    for symbol, signature, body in zip(
        parts[1::2], run("c++filt", *parts[1::2]).splitlines(), parts[2::2], strict=True
    ):
        wide = {
            direction
            for direction, space, lanes, bits in ACCESS.findall(body)
            if not re.search("param|shared|local", space) and int(lanes or 1) * int(bits) == 128
        }
        only_sums = "sum_in_block" in signature or "SumRun" in signature
        found = {"narrow loads": "ld" not in wide, "narrow stores": "st" not in wide and not only_sums}
        found["local memory"] = local[symbol] > 0
        faults[functor_of(signature)] = ", ".join(name for name, holds in found.items() if holds)
    return faults


def holds_for(config: str, faults: dict[str, str], dyseg: list[str], scratch: Path) -> bool:
    job = ["--config", f"configs/{config}.yml", "--device", "meta", "--precision", "bf16"]
    data = ["--opts", f"train_dataset.dataset_root={scratch / 'scenes'}", "val_dataset=null"]
    run(*dyseg, "bench", *job, *data, "--json", scratch / "counts.json")
    step = json.loads((scratch / "counts.json").read_text())
    shares = {kernel["name"]: kernel["wide_bytes"] / step["kernel_bytes"] for kernel in step["kernels"]}
    confirmed: float = sum(share for name, share in shares.items() if faults.get(name) == "")
    print(f"{config:24} {sum(shares.values()):6.1%} counted as wide, {confirmed:6.1%} confirmed")
    for name, share in shares.items():
        if share >= WORTH_NAMING and faults.get(name) != "":
            print(f"    {share:5.1%} {name}: {faults.get(name, 'not found')}")
    return confirmed >= LEAST_SHARE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder of the preset `test`")
    parser.add_argument("--cache", type=Path, required=True)
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    entries = json.loads((arguments.build / "compile_commands.json").read_text())
    commands = [shlex.split(each["command"]) for each in entries if "nvcc" in each["command"]]
    if not commands:
        print("kernels: not checked, as this build has no CUDA")
        return 0
    ptxas = Path(commands[0][0]).with_name("ptxas")
    objects = [arguments.build / words[words.index("-o") + 1] for words in commands]
    faults: dict[str, str] = {}
    with ThreadPoolExecutor(2) as pool:
        for own in pool.map(lambda built: faults_in(built, ptxas, arguments.cache), objects):
            faults |= {name: faults.get(name) or fault for name, fault in own.items()}
    with tempfile.TemporaryDirectory() as folder:
        dyseg = ["env", f"XDG_CACHE_HOME={folder}", str(arguments.build / "bin/dyseg")]
        run(*dyseg, "demo", Path(folder, "scenes"))
        results = [holds_for(config, faults, dyseg, Path(folder)) for config in CONFIGS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
