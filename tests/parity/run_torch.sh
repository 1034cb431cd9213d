#!/usr/bin/env bash
# Checks the build against PyTorch, timm, smp, transformers and MONAI, which take several GB. It downloads four models from Hugging Face.
source "$(dirname "$0")/../../tools/common.sh"

targets="dyseg_program backbone_features unimatch_steps" build default -DDYSEG_TESTS=ON
environment=$(python_env tests/parity/torch_requirements.txt)
"$environment/bin/python" tests/parity/check_torch.py build/bin
"$environment/bin/python" tests/parity/check_transformers.py build/bin
"$environment/bin/python" tests/parity/check_smp.py build/bin
"$environment/bin/python" tests/parity/check_scores.py build/bin/dyseg
tests/python/run.sh --collect-only > /dev/null  # It builds the module.
PYTHONPATH=build/python "$environment/bin/python" tests/parity/check_python.py
