#!/usr/bin/env bash
# Builds dyseg and runs its tests. Arguments go to ctest: tools/test.sh -R Autograd
source "$(dirname "$0")/common.sh"

tools/setup.sh build test
build default -DDYSEG_TESTS=ON -DDYSEG_CUDA=IF_FOUND ${CI:+-DDYSEG_WERROR=ON}
ctest --test-dir build --output-on-failure --no-tests=error "$@"
