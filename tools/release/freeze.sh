#!/usr/bin/env bash
# Adds what an installed release offers to the lists in tests/release/, which no later release may shorten.
# Usage: tools/release/freeze.sh PREFIX
source "$(dirname "$0")/../common.sh"

prefix=$1
environment=$(python_env tools/release/requirements.txt)
add_to() {
  local lines
  lines=$(cat "$1" <("${@:2}") | awk '!seen[$0]++')
  echo "$lines" > "$1"
}
add_to tests/release/declarations.txt "$environment/bin/python" tools/release/declarations.py "$prefix/include"
add_to tests/release/interface.txt python3 tools/release/interface.py "$prefix/bin/dyseg" "$prefix/share/dyseg/configs/demo.yml"
