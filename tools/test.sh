#!/usr/bin/env bash
# Builds dyseg and runs its tests. Arguments go to ctest: tools/test.sh -R Autograd
# With a compiler that warns of more than GCC 12 does, set DYSEG_WERROR=OFF.
source "$(dirname "$0")/common.sh"

tools/setup.sh build test
build test -DDYSEG_WERROR="${DYSEG_WERROR:-ON}"
run_tests build "$@"
