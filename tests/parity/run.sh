#!/usr/bin/env bash
# Checks build/bin/dyseg against the real PaddleSeg, which it installs in an environment of its own.
# With --even, the models besides PSPNet also train at an even size; with --full, they have their full backbones too.
# Paddle 2.6 needs Python 3.8 to 3.12; set PYTHON if python3 is newer.
source "$(dirname "$0")/../../tools/common.sh"

python=$(python_env tests/parity/requirements.txt)/bin/python
names=$("$python" tests/parity/check_models.py build/bin/dyseg --names | tail -1)
# Paddle hardly uses a second thread, so the checks run side by side.
{
  echo tests/parity/check_paddleseg.py build/bin/dyseg
  for name in $names; do echo tests/parity/check_models.py build/bin/dyseg "$@" "$name"; done
} | OMP_NUM_THREADS=1 xargs -L 1 -P "$(nproc)" "$python"
