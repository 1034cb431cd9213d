#!/usr/bin/env bash
# Has ONNX Runtime and TensorBoard read what build/bin/dyseg writes, and compares its COCO masks with pycocotools'.
source "$(dirname "$0")/../../tools/common.sh"

environment=$(python_env tests/parity/readers_requirements.txt)
"$environment/bin/python" tests/parity/check_readers.py "${1:-build/bin/dyseg}"
"$environment/bin/python" tests/parity/check_coco.py "${1:-build/bin/dyseg}"
