#!/usr/bin/env bash
# Packs build/ as a .deb and unpacks that in a new folder. There it runs the main job, and builds and runs the examples.
# --full takes minutes more. It adds the built-in models and the released examples against that package, and an example in
# a project that fetches the committed tree.
source "$(dirname "$0")/../../tools/common.sh"

tools/setup.sh package python
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cpack --config build/CPackConfig.cmake -B "$work" > /dev/null
cd "$work"
dpkg-deb --extract dyseg_*.deb root
prefix=$work/root/usr
PATH=$prefix/bin:$PATH

fail() { echo "package: $*" >&2 && exit 1; }
# at_least N TEXT FILE: the whole number after the last TEXT must reach N.
at_least() {
  local found
  found=$(sed -n "s/.*$2\([0-9]*\).*/\1/p" "$3" | tail -1)
  ((10#${found:-0} >= $1)) || fail "expected $2 at least $1, found '$found' in: $(cat "$3")"
}

[[ $(ldd "$prefix/bin/dyseg") != *"$checkout"* ]] || fail "the program still uses the checkout"
read -ra train < <(dyseg demo | sed -n 's/.*To train on them: //p')
[[ ${train[*]} == *"$prefix/share/dyseg/configs/demo.yml" ]] || fail "demo does not name the installed config"
show "${train[@]}" --iters 10 > /dev/null
dyseg eval --config "$prefix/share/dyseg/configs/demo.yml" > /dev/null
dyseg infer datasets/demo/images/val_000.png > /dev/null
dyseg export > /dev/null
ls output/report.html output/result/added_prediction/val_000.png model.onnx

# Each installed header must do without the others that are not installed.
(cd "$prefix/include" && find dyseg -name '*.h' -not -path '*/cuda/*' -printf '#include <%p>\n') |
  c++ -std=c++20 -fsyntax-only -I "$prefix/include" -isystem /usr/include/opencv4 -x c++ -

library=$(find "$prefix" -name libdyseg.so)
# What the library has instantiated of other libraries must not take the place of a program's own.
nm -D --defined-only --just-symbols "$library" > exported
grep -q '^_ZN5dyseg' exported || fail "the library exports nothing of dyseg's"
if grep -vE '^_Z[A-Z]*5dyseg' exported; then fail "the symbols above are exported, and are not dyseg's"; fi
[[ $(uname -m) != x86_64 || $(readelf -n "$library") == *x86-64-v3* ]] || fail "the library does not say that it needs AVX2"

check_examples() {
  local examples=$1
  rm -rf built own_run unet custom
  cmake -S "$examples" -B built -G Ninja -DCMAKE_PREFIX_PATH="$prefix" --log-level=WARNING > /dev/null
  cmake --build built --parallel "$(nproc)"
  built/train_by_hand | tee log
  at_least 95 'accuracy: ' log
  built/segment output datasets/demo/images/val_000.png | tee log
  at_least 1 'sky: ' log
  built/train_job "$prefix/share/dyseg/configs/demo.yml" > log
  ls own_run/model.onnx
  dyseg train --config "$examples/small_unet/config.yml" --opts 'plugins=[built/small_unet/libsmall_unet.so]' --save_dir unet \
    --do_eval > log
  at_least 8000 'Acc: 0\.' log
  built/custom_op/check_smooth_abs
  if [[ $(dyseg --version) == *cuDNN* ]]; then
    grep -q '\.nv_fatbin' built/custom_op/libsmooth_abs.so || fail "the plugin has no device code"
  fi
  dyseg train --config "$examples/custom_op/config.yml" --opts 'plugins=[built/custom_op/libsmooth_abs.so]' \
    --save_dir custom --do_eval > log
  at_least 8000 'Acc: 0\.' log
}
check_examples "$prefix/share/dyseg/examples"

python3 "$checkout/tests/docs/interface.py" "$prefix/bin/dyseg" "$prefix/share/dyseg/configs/demo.yml" > offered
if grep -vxFf offered "$checkout/tests/docs/interface.txt"; then fail "the lines above were promised, and are gone"; fi

# The walk in the manual, from its code blocks alone.
mkdir walk
awk '/^`[^`]*`:$/ {name = substr($0, 2, length($0) - 3)}
     /^```sh/ {name = "walk.sh"}
     /^```/ {inside = !inside; next}
     inside {print > ("walk/" name)}' "$prefix/share/doc/dyseg/docs/new_ops.md"
(cd walk && PREFIX=$prefix bash -e walk.sh) > log 2>&1 || fail "docs/new_ops.md does not work: $(cat log)"
ls walk/output/iter_20/model.safetensors
(cd walk && build/check)

if [[ ${1:-} == --full ]]; then
  printf '%s\0' "$checkout"/models/{backbones,segmenters}/*.cpp |
    xargs -0 -n 1 -P "$(nproc)" c++ -std=c++20 -fsyntax-only -I "$prefix/include" ||
    fail "a built-in model needs more than the installed headers"

  mkdir released
  git -C "$checkout" archive 64ee9b9 examples configs | tar -x -C released
  check_examples released/examples

  cmake -S "$checkout/tests/package/fetching" -B fetched -G Ninja -DCMAKE_BUILD_TYPE=Release \
    -DDYSEG_URL="file://$checkout" -DDYSEG_COMMIT="$(git -C "$checkout" rev-parse HEAD)" --log-level=WARNING > /dev/null
  cmake --build fetched --parallel "$(nproc)" --target check_smooth_abs segment > /dev/null
  fetched/check_smooth_abs
  fetched/segment output datasets/demo/images/val_000.png | tee log
  at_least 1 'sky: ' log
fi
echo "package: passed"
