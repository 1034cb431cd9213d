#!/usr/bin/env bash
# Has other programs read the exports, events, polygons and volumes of build/bin/dyseg, and compares its imports with theirs.
# With --full, ResNet50_vd has its real width, and every model is exported.
source "$(dirname "$0")/../../tools/common.sh"

export CI=true # Or OpenVINO would send usage statistics.
python=$(python_env tests/parity/readers_requirements.txt)/bin/python
"$python" tests/parity/check_readers.py build/bin/dyseg "$@"
"$python" tests/parity/check_polygons.py build/bin/dyseg
"$python" tests/parity/check_volumes.py build/bin/dyseg
"$python" tests/parity/check_importers.py build/bin/dyseg labelme coco
