"""Prints the kit's table: dyseg against the fastest of PyTorch's forms in the same run.

Usage: ratios.py FOLDER CASE...    A case is a config, the work, a precision and a batch, in one word with spaces.
"""

import json
import sys
from pathlib import Path
from typing import Any

TARGETS = {"train": 1.3, "infer": 1.5}  # How many times as fast dyseg should be.
MOST_MEMORY = 0.8
FORMS = 4


def read(path: Path) -> Any:
    return json.loads(path.read_text()) if path.exists() else None


def print_row(title: str, ours: str, theirs: str, ratio: str, verdict: str) -> None:
    print(f"| {title:<52} | {ours:>10} | {theirs:>26} | {ratio:>6} | {verdict} |")


def print_case(folder: Path, case: str) -> None:
    config, work, precision, batch = case.split()
    name, title = case.replace(" ", "-"), f"{config}: {work}, {precision}, batch {batch}"
    target = None if precision == "fp32" else TARGETS[work]  # The kit's trial on the CPU has none.
    ours, forms = read(folder / f"dyseg-{name}.json"), read(folder / f"torch-{name}.json")
    if not ours or not forms:
        if target:
            print_row(title, "", "", "", f"not measured: no time of {'PyTorch' if ours else 'dyseg'}")
        return
    form = min(forms, key=lambda each: forms[each]["seconds"])
    seconds, peer = ours.get("sustained_seconds", min(ours["seconds"])), forms[form]
    ratio = peer["seconds"] / seconds
    verdict = f"{'meets' if ratio >= target else 'MISSES'} {target}x" if target else "none"
    if target and len(forms) < FORMS:
        verdict = f"open: only {len(forms)} of {FORMS} forms ran"
    print_row(title, f"{1000 * seconds:.2f} ms", f"{1000 * peer['seconds']:.2f} ms, {form}", f"{ratio:.2f}x", verdict)
    if target and work == "train":
        own, other = ours["peak_reserved_bytes"], peer["peak_reserved_bytes"]
        verdict = f"{'meets' if own <= MOST_MEMORY * other else 'MISSES'} at most {MOST_MEMORY}x"
        print_row("  its peak device memory", f"{own >> 20} MiB", f"{other >> 20} MiB", f"{own / other:.2f}x", verdict)


if __name__ == "__main__":
    print_row("Job", "dyseg", "PyTorch's fastest", "Ratio", "Target")
    for case in sys.argv[2:]:
        print_case(Path(sys.argv[1]), case)
