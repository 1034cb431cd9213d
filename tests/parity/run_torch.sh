#!/usr/bin/env bash
# Checks the build against PyTorch and timm, which take several GB. It downloads a model from Hugging Face.
source "$(dirname "$0")/../../tools/common.sh"

targets="dyseg_program backbone_features" build default -DDYSEG_TESTS=ON
environment=$(python_env tests/parity/torch_requirements.txt)
"$environment/bin/python" tests/parity/check_torch.py build/bin
