#!/usr/bin/env bash
# Builds the Python module in build/, and tests it there. Arguments go to pytest.
source "$(dirname "$0")/../../tools/common.sh"

python=$(python_env tests/python/requirements.txt)/bin/python
targets=_core build default -DDYSEG_PYTHON=ON -DPython_EXECUTABLE="$python"
PYTHONPATH=$PWD/build/python "$python" -m pytest -q -p no:cacheprovider tests/python "$@"
