"""Reads what nvcc makes of the kernels that move the most bytes in the reference step in bf16.

Those with 16-byte accesses and without local memory must move 90% of what `dyseg bench` counts on the meta device.
"""

import json
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

LEAST_SHARE = 0.9
READ_SHARE = 0.92  # The rest is spread over many files, which take long to compile.
ACCESS = re.compile(r"\b(ld|st)((?:\.[a-zA-Z0-9:]+)*?)(?:\.v(\d))?\.[bfsu](\d+)\s")


@dataclass
class Compiled:
    wide_loads: int
    wide_stores: int
    registers: int
    local_bytes: int
    only_sums: bool

    def is_sound(self) -> bool:
        return self.wide_loads > 0 and (self.wide_stores > 0 or self.only_sums) and self.local_bytes == 0


def run(*command: str | Path, folder: str | Path = ".") -> str:
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        sys.exit(f"{shlex.join(map(str, command))} failed:\n{done.stdout}")
    return done.stdout


def bytes_by_kernel(build: Path, scratch: Path) -> dict[str, int]:
    dyseg = ["env", f"XDG_CACHE_HOME={scratch}", str(build / "bin/dyseg")]
    run(*dyseg, "demo", scratch / "scenes")
    job = ["--config", "configs/pspnet_resnet50_vd.yml", "--device", "meta", "--precision", "bf16"]
    data = ["--opts", f"train_dataset.dataset_root={scratch / 'scenes'}", "val_dataset=null"]
    run(*dyseg, "bench", *job, *data, "--json", scratch / "counts.json")
    kernels = json.loads((scratch / "counts.json").read_text())["kernels"]
    return {kernel["name"]: kernel["bytes"] for kernel in sorted(kernels, key=lambda kernel: -kernel["bytes"])}


def functor_of(symbol: str) -> str:
    """As `dyseg bench` names it: the first argument of the __global__ template."""
    name = re.sub(r"dyseg::|detail::|\(anonymous namespace\)::", "", run("c++filt", symbol)).partition("<")[2]
    depth = 0
    for end, letter in enumerate(name):
        depth += (letter == "<") - (letter == ">")
        if depth < 0 or (depth == 0 and letter == ","):
            return name[:end].strip()
    return name


def compile_kernels(entry: dict[str, str], scratch: Path) -> dict[str, Compiled]:
    words = [word for word in shlex.split(entry["command"]) if not word.startswith("--generate-code")]
    ptx = scratch / (Path(entry["file"]).stem + ".ptx")
    run(*words[: words.index("-c")], "-arch=sm_90", "-ptx", entry["file"], "-o", ptx, folder=entry["directory"])
    report = run(Path(words[0]).with_name("ptxas"), "-arch=sm_90", "-v", ptx, "-o", ptx.with_suffix(".cubin"))
    found = re.findall(r"properties for (\w+)\n\s*(\d+) bytes stack frame.*\n.*Used (\d+) registers", report)
    resources = {symbol: (int(registers), int(stack)) for symbol, stack, registers in found}
    kernels = {}
    for symbol, body in re.findall(r"\.entry (\w+)\((.*?)\n}", ptx.read_text(), re.DOTALL):
        wide = [
            direction
            for direction, space, lanes, bits in ACCESS.findall(body)
            if not re.search("param|shared|local", space) and int(lanes or 1) * int(bits) == 128
        ]
        kernels[functor_of(symbol)] = Compiled(
            wide.count("ld"), wide.count("st"), *resources[symbol], "sum_in_block" in symbol
        )
    return kernels


def main(build: Path, scratch: Path) -> int:
    entries = [each for each in json.loads((build / "compile_commands.json").read_text()) if "nvcc" in each["command"]]
    if not entries:
        print("kernels: not checked, as this build has no CUDA")
        return 0
    moved = bytes_by_kernel(build, scratch)
    total = sum(moved.values())
    heaviest: list[str] = []
    while sum(moved[name] for name in heaviest) < READ_SHARE * total:
        heaviest.append(list(moved)[len(heaviest)])
    defines = re.compile(
        rf"^struct ({'|'.join(set(re.findall(r'[A-Z][A-Za-z]+', ' '.join(heaviest))))}) ", re.MULTILINE
    )
    sources = [entry for entry in entries if defines.search(Path(entry["file"]).read_text())]
    compiled: dict[str, Compiled] = {}
    with ThreadPoolExecutor(2) as pool:
        for kernels in pool.map(lambda entry: compile_kernels(entry, scratch), sources):
            compiled |= kernels

    print(" share  16-byte loads  stores  registers  local bytes")
    for name in heaviest:
        kernel = compiled.get(name)
        facts = (
            f"{kernel.wide_loads:14} {kernel.wide_stores:7} {kernel.registers:10} {kernel.local_bytes:12}"
            if kernel
            else "not found".rjust(46)
        )
        print(f"{moved[name] / total:6.1%} {facts}  {name}")
    share = sum(size for name, size in moved.items() if name in compiled and compiled[name].is_sound()) / total
    print(f"kernels: {share:.1%} of {total / 1e9:.2f} GB move in 16-byte accesses without local memory")
    return 0 if share >= LEAST_SHARE else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(sys.argv[1]).resolve(), Path(temporary)))
