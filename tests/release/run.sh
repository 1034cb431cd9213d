#!/usr/bin/env bash
# Fails if an installed dyseg lacks anything that a release has offered. tests/package/run.sh calls it.
# Usage: tests/release/run.sh PREFIX
source "$(dirname "$0")/../../tools/common.sh"

tools/setup.sh python
prefix=$1
released=$PWD/tests/release
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
fail() { echo "release: $*" >&2 && exit 1; }

python3 tools/release/interface.py "$prefix/bin/dyseg" "$prefix/share/dyseg/configs/demo.yml" > "$work/offered"
cd "$work"
if grep -vxFf offered "$released/interface.txt"; then fail "the lines above were released, and are gone"; fi

library=$(find "$prefix" -name libdyseg.so)
c++ -std=c++20 -shared -fPIC -Wl,--no-undefined -Wno-invalid-offsetof -I "$prefix/include" -isystem /usr/include/opencv4 \
  -include "$released/uses.h" -x c++ "$released/declarations.txt" -x none "$library" -lfmt -lopencv_core -o uses.so ||
  fail "a released declaration is gone"

cmake -S "$released/examples" -B built -G Ninja -DCMAKE_PREFIX_PATH="$prefix" --log-level=WARNING > /dev/null
cmake --build built --parallel "$(nproc)" > /dev/null
dyseg() { "$prefix/bin/dyseg" "$@"; }
built/train_by_hand | grep 'accuracy: \(9[5-9]\|100\)'
built/segment "$released/../fixtures/format_1/"{checkpoint,image.png} | grep 'sky: [1-9]'
built/custom_op/check_smooth_abs
dyseg demo > /dev/null
mkdir -p configs examples && cp "$prefix"/share/dyseg/configs/* configs && cp -r "$released/examples/custom_op" examples
dyseg train --config examples/custom_op/config.yml --opts 'plugins=[built/custom_op/libsmooth_abs.so]' --do_eval --iters 10 |
  grep 'mIoU: '
echo "release: passed"
