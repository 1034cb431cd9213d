"""Runs clang-tidy on the changed files and on one includer of each changed header, or with --all on everything.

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
import tempfile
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


@cache
def inputs_of(source: Path) -> set[Path]:
    """The file, the project's headers that it reaches, and its settings."""
    found, pending = {source}, [source]
    while pending:
        new = set(direct_includes(pending.pop())) - found
        found |= new
        pending += new
    settings = {folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(ROOT)}
    return found | {path for path in settings if path.exists()}


def compile_commands() -> dict[Path, dict[str, str]]:
    """For each source, without GCC's precompiled headers: clang cannot read them, and they hide missing includes."""
    entries: dict[Path, dict[str, str]] = {}
    for folder in BUILD_FOLDERS:
        for entry in json.loads((ROOT / folder / "compile_commands.json").read_text()):
            entry["command"] = re.sub(r" (-include \S*cmake_pch\S*|-fpch-preprocess)", "", entry["command"])
            entries.setdefault(Path(entry["file"]), entry)
    return {
        source: entry for source, entry in entries.items() if source.is_relative_to(ROOT) and "pch" not in source.name
    }


def covering(changed: set[Path], sources: list[Path]) -> list[Path]:
    """Findings in a header show in any file that includes it. Changed settings concern every file under them."""
    settings = {path for path in changed if path.name == ".clang-tidy"}
    chosen = [source for source in sources if source in changed or inputs_of(source) & settings]
    for header in sorted(changed):
        includers = [source for source in sources if header in inputs_of(source)]
        if includers and not set(includers) & set(chosen):
            chosen.append(min(includers, key=lambda source: (source.stem != header.stem, len(inputs_of(source)))))
    return chosen


def passes(source: Path, commands: str, passed: Path, version: bytes) -> bool:
    digest = hashlib.sha256(version)
    for path in sorted(inputs_of(source)):
        digest.update(bytes(path.relative_to(ROOT)) + path.read_bytes())
    stamp = passed / digest.hexdigest()
    if stamp.exists():
        return True
    command = [CLANG_TIDY, "--quiet", "-p", commands, "--extra-arg=-Wno-unknown-warning-option", str(source)]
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
    sources = compile_commands()
    chosen = list(sources) if changed is None else covering(changed, list(sources))
    with tempfile.TemporaryDirectory() as commands, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        Path(commands, "compile_commands.json").write_text(json.dumps(list(sources.values())))
        results = list(pool.map(lambda source: passes(source, commands, arguments.cache, version), chosen))
    print(f"clang-tidy: {len(chosen)} of {len(sources)} files covered, {results.count(False)} with findings")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
