"""Prints a program's commands, flags, config keys, JSON keys and output files, a line each.

Usage: interface.py DYSEG DEMO_CONFIG

interface.txt holds what the manual has promised, and tests/package/run.sh fails if a line of it goes. Add the new lines
at each release.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

PROGRAM, DEMO_CONFIG = (Path(argument).resolve() for argument in sys.argv[1:3])
SMALL_JOB = ["--config", str(DEMO_CONFIG), "--device", "cpu", "--opts", "train_dataset.transforms.1.crop_size=[64, 64]"]


def dyseg(*arguments: str, folder: Path | None = None, check: bool = True) -> str:
    return subprocess.run([PROGRAM, *arguments], cwd=folder, check=check, stdout=subprocess.PIPE, text=True).stdout


def commands_and_flags() -> Iterator[str]:
    listing = dyseg("--help").lower().split("subcommands:")[1].split("example:")[0]
    for names in re.findall(r"^  (\w+(?:, \w+)*)", listing, re.MULTILINE):
        for name in names.split(", "):
            yield f"command {name}"
            for flags in re.findall(r"^ {2,10}(-[-\w]+(?:, *-[-\w]+)*)", dyseg(name, "--help"), re.MULTILINE):
                yield from (f"flag {name} {flag.strip()}" for flag in flags.split(","))


def config_keys() -> Iterator[str]:
    kind = owner = ""
    defaults: dict[str, dict[str, str | None]] = {}
    for line in dyseg("list", "--markdown").splitlines():
        if line.startswith("## "):
            kind = owner = line[3:]
        elif line.startswith("### "):
            owner = f"{kind} {line[4:]}"
            yield f"config {owner}"
        elif other := re.match(r"It has the options of `(\w+)`", line):
            defaults[owner] = dict(defaults[f"{kind} {other[1]}"])
        elif key := re.match(r"- `(\w+)` \((.*?)\):", line):
            default = re.search(r"default (.*)", key[2])
            defaults.setdefault(owner, {})[key[1]] = default and default[1]
    for owner, keys in defaults.items():
        for name, value in keys.items():
            yield f"config {owner}: {name}"
            if value:
                yield f"config {owner}: {name} = {value}"


def keys_of(value: object, path: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from keys_of(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from keys_of(inner, f"{path}[]")


def outputs(folder: Path) -> Iterator[str]:
    dyseg("demo", folder=folder)
    dyseg("train", "--iters", "2", "--do_eval", *SMALL_JOB, folder=folder)
    for method in ("Adversarial", "WeakToStrong"):
        block = f"semi_supervised={{type: {method}, unlabeled_dataset: {{train_path: train.txt}}}}"
        dyseg("train", "--iters", "2", "--save_dir", method, *SMALL_JOB, block, folder=folder)
    dyseg("eval", "--json", "eval.json", *SMALL_JOB, folder=folder)
    dyseg("bench", "--json", "bench.json", "--repeats", "1", *SMALL_JOB, folder=folder)
    saving = ["--save_logits", "--save_probabilities", "--save_areas"]
    dyseg("infer", "datasets/demo/images/val_000.png", "--device", "cpu", *saving, folder=folder)
    (folder / "datasets/demo/images/val_001.png").write_text("a fault to report")
    dyseg("check", "--json", "check.json", *SMALL_JOB, folder=folder, check=False)

    for path in [*folder.glob("*.json"), *folder.glob("*/metrics.jsonl")]:
        for text in path.read_text().splitlines() if path.suffix == ".jsonl" else [path.read_text()]:
            yield from keys_of(json.loads(text), f"json {path.relative_to(folder)} ")
    files = [path for path in (folder / "output").rglob("*") if path.is_file() and not path.name.startswith(".")]
    yield from (f"file {path.relative_to(folder)}" for path in files)
    columns = (folder / "output/result/areas.csv").read_text(encoding="utf-8-sig").splitlines()[0].split(",")
    yield from (f"column areas.csv {place} {name}" for place, name in enumerate(columns, 1))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        print("\n".join(sorted({*commands_and_flags(), *config_keys(), *outputs(Path(work))})))
