#!/usr/bin/env bash
# Times dyseg beside PyTorch, PaddleSeg, ONNX Runtime and OpenVINO on the CPU. It takes about 25 minutes on two quiet cores.
# Usage: tools/bench/run.sh CAMVID_FOLDER [--works train infer small load start] [--turns N] [--repeats N] [--threads N]
# For the other six models, give --works models_train models_infer, and for the transformer --works dinov2.
# With --precision bf16, the works are train, infer, dinov2, deeplab and liteseg.
data=$(realpath "${1:?give the folder of CamVid}")
source "$(dirname "$0")/../common.sh"

tools/setup.sh build
targets=dyseg_program build default
torch=$(python_env tools/bench/requirements.txt)
paddle=$(python_env tests/parity/requirements.txt)
runtimes=$(python_env tests/parity/readers_requirements.txt)
python3 tools/bench/compare.py "$data" "${@:2}" \
  --dyseg build/bin/dyseg --torch "$torch/bin/python" --paddle "$paddle/bin/python" --runtimes "$runtimes/bin/python"
