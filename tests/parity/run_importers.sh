#!/usr/bin/env bash
# Compares the masks that build/bin/dyseg imports with those of Ultralytics and datumaro, which bring PyTorch and an
# older OpenCV. run_readers.sh compares with labelme and pycocotools.
source "$(dirname "$0")/../../tools/common.sh"

environment=$(python_env tests/parity/importers_requirements.txt)
YOLO_OFFLINE=1 YOLO_CONFIG_DIR=$environment "$environment/bin/python" tests/parity/check_importers.py build/bin/dyseg yolo cvat
