#!/usr/bin/env bash
# The long checks of accuracy, memory and scaling. They take about an hour on two quiet cores.
# Usage: tools/acceptance.sh CAMVID_FOLDER [CHECK...]    tools/acceptance/run.py lists the checks.
data=$(realpath "${1:?give the folder of CamVid}")
source "$(dirname "$0")/common.sh"

tools/setup.sh build test
targets=dyseg_program build default
python=$(python_env tools/acceptance/requirements.txt)/bin/python
"$python" tools/acceptance/run.py build/bin/dyseg "$data" "${@:2}"
