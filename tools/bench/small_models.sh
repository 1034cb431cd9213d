#!/usr/bin/env bash
# Times the small models and smp's decoders beside their peers on the CPU. It takes over 20 minutes on two quiet cores.
# Usage: tools/bench/small_models.sh CAMVID_FOLDER [--works train infer] [--models CONFIG...] [--variants FORM...]
data=$(realpath "${1:?give the folder of CamVid}")
source "$(dirname "$0")/../common.sh"

tools/setup.sh build
targets=dyseg_program build default
python_of() { echo "$(python_env "tests/parity/$1requirements.txt")/bin/python"; }
python3 tools/bench/small_models.py "$data" "${@:2}" --dyseg build/bin/dyseg \
  --torch "$(python_of torch_)" --paddle "$(python_of '')" --runtimes "$(python_of readers_)"
