#!/usr/bin/env bash
# Builds dyseg and runs its tests. Arguments go to ctest: tools/test.sh -R Autograd
# Without any, it leaves out the tests whose names start with Long.
# With a compiler that warns of more than GCC 12 does, set DYSEG_WERROR=OFF.
source "$(dirname "$0")/common.sh"

tools/setup.sh build test
build test -DDYSEG_WERROR="${DYSEG_WERROR:-ON}"
if (($# == 0)); then set -- -E '^Long'; fi
run_tests build "$@"
