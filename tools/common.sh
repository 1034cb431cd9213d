# shellcheck shell=bash
# Sourced by the other scripts. Moves to the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

cache_dir=${XDG_CACHE_HOME:-$HOME/.cache}/dyseg

# Prints a command, then runs it.
show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

# build PRESET [CMAKE_OPTION...]: configures, then builds $targets, or everything.
build() {
  local preset=$1 folder=build
  [[ $preset == default || $preset == test ]] || folder=build-$preset
  cmake --preset "$preset" "${@:2}" --log-level=WARNING > /dev/null
  # shellcheck disable=SC2086
  cmake --build "$folder" --parallel "$(nproc)" --target ${targets:-all}
}

# run_tests FOLDER [CTEST_OPTION...]: one test on each core, and then the slowest.
run_tests() {
  OMP_NUM_THREADS=1 ctest --test-dir "$1" --parallel "$(nproc)" --output-on-failure --no-tests=error \
    --output-log "$PWD/$1/tests.log" "${@:2}"
  echo "The slowest tests:"
  sed -n 's/.* Test *#[0-9]*: \([^ ]*\).* Passed *\([0-9.]*\) sec$/\2 \1/p' "$1/tests.log" | sort -rn |
    awk 'NR <= 20 {printf "%7.1f s  %s\n", $1, $2}'
}

# python_env REQUIREMENTS: prints the folder of a cached environment that has them.
python_env() {
  local folder
  folder=$cache_dir/env-$(sha256sum "$1" | cut -c1-16)
  if [[ ! -f $folder/complete ]]; then
    {
      tools/setup.sh python &&
        "${PYTHON:-python3}" -m venv --clear "$folder" &&
        "$folder/bin/pip" install --quiet --requirement "$1" &&
        touch "$folder/complete"
    } >&2 || return 1
  fi
  echo "$folder"
}
