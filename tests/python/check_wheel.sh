#!/usr/bin/env bash
# Installs the wheel of tools/wheel.sh as a user would, and runs the tests on it. With --torch, it also runs beside
# PyTorch and OpenCV's wheel, imported in either order. Give `git` in the place of a wheel for pip's own build.
# Usage: tests/python/check_wheel.sh WHEEL|git [--torch]
package=$([[ ${1:?give a wheel, or git} == git ]] || realpath "$1")
source "$(dirname "$0")/../../tools/common.sh"
repository=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"${PYTHON:-python3}" -m venv environment
PATH=$scratch/environment/bin:$PATH
pip install --quiet "${package:-git+file://$repository}" pillow pytest
dyseg --version
pytest -q -p no:cacheprovider "$repository/tests/python"
[[ ${2:-} == --torch ]] || exit 0

pip install --quiet torch opencv-python-headless onnxruntime
dyseg demo datasets/demo
python "$repository/tests/python/beside_others.py" torch cv2 onnxruntime dyseg
python "$repository/tests/python/beside_others.py" dyseg onnxruntime cv2 torch
