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

# side_by_side SCRIPT SCRIPT: with one thread each. The first's output comes last.
side_by_side() {
  local log status=0
  log=$(mktemp)
  OMP_NUM_THREADS=1 "$1" > "$log" 2>&1 &
  OMP_NUM_THREADS=1 "$2" || status=$?
  wait $! || status=$?
  cat "$log" && rm "$log"
  return "$status"
}

# sanitized CTEST_OPTION...: the ranks that some tests start would report Open MPI's own leaks.
sanitized() { ASAN_OPTIONS=detect_leaks=0 run_tests build-sanitize --no-tests=ignore -L cuda-host "$@"; }
