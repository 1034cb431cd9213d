#!/usr/bin/env bash
# Formatting, layering and linters. clang-tidy covers the changed files, and one includer of each changed header;
# --all covers everything.
source "$(dirname "$0")/common.sh"

tools/setup.sh build test lint
linters=$(python_env tools/lint/requirements.txt)/bin

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

files '*.cpp' '*.h' '*.cuh' | xargs -0 clang-format --dry-run --Werror
files '*.sh' .ci/run .ci/full | xargs -0 shellcheck --external-sources --source-path=SCRIPTDIR
"$linters/ruff" check
"$linters/ruff" format --check
"$linters/mypy"
"$linters/python" tools/lint/layering.py

cmake --preset test -DDYSEG_PYTHON=ON -DPython_EXECUTABLE="$(python_env tests/python/requirements.txt)/bin/python" > /dev/null
for preset in cpu sanitize; do
  cmake --preset "$preset" -DDYSEG_TESTS=ON > /dev/null
done
"$linters/python" tools/lint/tidy.py --cache "$cache_dir/clang-tidy" "$@"
