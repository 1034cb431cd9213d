"""Runs clang-tidy on the changed files and on those that include them, or with --all on everything.

A file that passed is not checked again until it, a header that it includes, the checks or clang-tidy change.
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path.cwd()
# The host build comes first, because clang cannot read nvcc's flags. The others add CUDA's files.
BUILD_FOLDERS = ["build-cpu", "build", "build-sanitize"]
CLANG_TIDY = shutil.which("clang-tidy-22") or "clang-tidy"
ONE_PUSH_SECONDS = 4 * 3600


def git(*arguments: str) -> str:
    return subprocess.run(["git", *arguments], capture_output=True, text=True, check=False).stdout.strip()


def base_commit() -> str:
    """Where this work started: at the upstream branch or, in a fresh clone, before the latest burst of commits."""
    if base := os.environ.get("DYSEG_LINT_BASE"):
        return base
    upstream = git("merge-base", "HEAD", "@{upstream}")
    if upstream and upstream != git("rev-parse", "HEAD"):
        return upstream
    newest = int(git("log", "-1", "--format=%ct") or 0)
    return git("rev-list", "-1", f"--min-age={newest - ONE_PUSH_SECONDS}", "HEAD")


def changed_files() -> set[Path] | None:
    """None if there is nothing to compare with."""
    base = base_commit()
    if not base or not git("rev-parse", "--verify", "--quiet", base):
        return None
    names = git("diff", "--name-only", base) + "\n" + git("ls-files", "--others", "--exclude-standard")
    return {ROOT / name for name in names.splitlines()}


@cache
def direct_includes(source: Path) -> list[Path]:
    names = re.findall(r'#include (?:<dyseg/|")(.+?)[>"]', source.read_text())
    candidates = [folder / name for name in names for folder in (ROOT, ROOT / "tests", source.parent)]
    return [path for path in candidates if path.is_file()]


def inputs_of(source: Path) -> set[Path]:
    """The file, the project's headers that it reaches, and its settings."""
    found, pending = {source}, [source]
    while pending:
        new = set(direct_includes(pending.pop())) - found
        found |= new
        pending += new
    settings = {folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(ROOT)}
    return found | {path for path in settings if path.exists()}


def compiled_sources() -> dict[Path, str]:
    """Each source, with the build folder that says how to compile it."""
    sources: dict[Path, str] = {}
    for folder in BUILD_FOLDERS:
        for entry in json.loads((ROOT / folder / "compile_commands.json").read_text()):
            sources.setdefault(Path(entry["file"]), folder)
    return {source: folder for source, folder in sources.items() if source.is_relative_to(ROOT)}


def passes(source: Path, build_folder: str, passed: Path, version: bytes) -> bool:
    digest = hashlib.sha256(version)
    for path in sorted(inputs_of(source)):
        digest.update(bytes(path.relative_to(ROOT)) + path.read_bytes())
    stamp = passed / digest.hexdigest()
    if stamp.exists():
        return True
    command = [CLANG_TIDY, "--quiet", "-p", build_folder, "--extra-arg=-Wno-unknown-warning-option", str(source)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--cache", type=Path, required=True)
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    version = subprocess.run([CLANG_TIDY, "--version"], capture_output=True, check=True).stdout
    changed = None if arguments.all else changed_files()
    sources = compiled_sources()
    chosen = [source for source in sources if changed is None or inputs_of(source) & changed]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda source: passes(source, sources[source], arguments.cache, version), chosen))
    print(f"clang-tidy: {len(chosen)} of {len(sources)} files covered, {results.count(False)} with findings")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
