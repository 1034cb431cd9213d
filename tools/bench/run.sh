#!/usr/bin/env bash
# Times dyseg beside PyTorch, PaddleSeg and ONNX Runtime on the CPU. It takes about 20 minutes on two quiet cores.
# Usage: tools/bench/run.sh CAMVID_FOLDER [--works train infer small load start] [--repeats N] [--threads N]
# For the other six models, give --works models_train models_infer. That takes 15 minutes, once PyTorch has compiled them.
# For the transformer, give --works dinov2.
data=$(realpath "${1:?give the folder of CamVid}")
source "$(dirname "$0")/../common.sh"

tools/setup.sh build
targets=dyseg_program build default
torch=$(python_env tools/bench/requirements.txt)
paddle=$(python_env tests/parity/requirements.txt)
"$torch/bin/python" tools/bench/compare.py "$data" "${@:2}" \
  --dyseg build/bin/dyseg --torch "$torch/bin/python" --paddle "$paddle/bin/python"
