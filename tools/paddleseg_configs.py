#!/usr/bin/env python3
"""Counts the configs of PaddleSeg that pass `dyseg train --dry_run` unchanged, and groups the rest by cause."""

import argparse
import re
import subprocess
from collections import defaultdict
from pathlib import Path


def cause_of_failure(program: Path, config: Path) -> str | None:
    command = [str(program), "train", "--config", str(config), "--dry_run", "--device", "cpu"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return None
    message = result.stderr.strip().splitlines()[-1]
    if missing := re.search(r"there is no (\w+ '\w+')", message):
        return f"no {missing[1]}"
    return re.sub(r"^.*\.ya?ml:\d+: ", "", message).split(". ")[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", type=Path, help="PaddleSeg's configs/ folder")
    parser.add_argument("--dyseg", type=Path, default=Path("build/bin/dyseg"))
    arguments = parser.parse_args()
    configs = sorted(path for path in arguments.configs.rglob("*.y*ml") if "_base_" not in path.parts)
    by_cause: dict[str | None, list[str]] = defaultdict(list)
    for config in configs:
        by_cause[cause_of_failure(arguments.dyseg, config)].append(config.name)
    print(f"{len(by_cause.pop(None, []))} of {len(configs)} configs pass. The others, by the first cause:")
    for cause, names in sorted(by_cause.items(), key=lambda item: (-len(item[1]), str(item[0]))):
        print(f"{len(names):4}  {cause}, as in {names[0]}")


if __name__ == "__main__":
    main()
