#!/usr/bin/env bash
# Makes build/dyseg_*.deb. With a CUDA toolkit it serves every supported GPU, whatever this machine has.
source "$(dirname "$0")/common.sh"

tools/setup.sh build package
targets=dyseg_program build default -DDYSEG_TESTS=OFF -DDYSEG_CUDA=IF_FOUND
cpack --config build/CPackConfig.cmake -B build
