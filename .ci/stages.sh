# shellcheck shell=bash
# Sourced by run and full. However they end, they print how long each stage took.
# shellcheck source=../tools/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../tools/common.sh"
export CI=true

stage_times=""

# stage NAME COMMAND...
stage() {
  local start=$SECONDS
  printf '\n=== %s (at %d s)\n' "$1" "$start"
  "${@:2}"
  stage_times+=$(printf '\n%6d s  %s' $((SECONDS - start)) "$1")
}

trap 'printf "\n=== Stages that passed%s\n%6d s  in all\n" "$stage_times" "$SECONDS"' EXIT

# sanitized CTEST_OPTION...: the ranks that some tests start would report Open MPI's own leaks.
sanitized() { ASAN_OPTIONS=detect_leaks=0 run_tests build-sanitize --no-tests=ignore -L cuda-host "$@"; }
