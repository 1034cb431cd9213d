#!/usr/bin/env bash
# Has other programs read the exports, events and polygons of build/bin/dyseg, and compares its COCO masks with theirs.
# With --full, ResNet50_vd has its real width.
source "$(dirname "$0")/../../tools/common.sh"

export CI=true # Or OpenVINO would send usage statistics.
environment=$(python_env tests/parity/readers_requirements.txt)
for check in readers coco polygons; do
  "$environment/bin/python" "tests/parity/check_$check.py" build/bin/dyseg "$@"
done
