#!/usr/bin/env bash
# Checks and times dyseg on this host's first GPU, and writes report.txt. It goes on after a failure.
# Usage: run.sh [cpu]    With cpu it only tries the kit itself. PYTHON names a Python that has PyTorch.
cd "$(dirname "$0")" || exit 1
device=${1:-cuda}
python=${PYTHON:-python3}
export XDG_CACHE_HOME=$PWD/cache
# PyTorch's wheels bring cuDNN, cuBLAS and NCCL, which serve if the system has none.
wheels=$("$python" -c 'import glob, nvidia; print(":".join(glob.glob(list(nvidia.__path__)[0] + "/*/lib")))' 2> /dev/null)
libraries=$PWD/lib:${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/cuda/lib64${wheels:+:$wheels}
dyseg=(env "LD_LIBRARY_PATH=$libraries" bin/dyseg)
summary=()
failed=0

# step NAME SECONDS COMMAND...: the limits add up to under eight minutes.
step() {
  local start=$SECONDS result=ok
  printf '\n=== %s\n' "$1"
  timeout --kill-after=2 "$2" "${@:3}" || { result="FAILED ($?)" && failed=1; }
  summary+=("$result: $1, $((SECONDS - start)) s")
}

check() {
  local program=(env "LD_LIBRARY_PATH=$libraries")
  if [[ $device == cpu ]]; then
    step selfcheck 50 "${dyseg[@]}" selfcheck --device cpu
    step "op table" 40 "${program[@]}" bin/ops_test --gtest_filter='*OnCpu'
    return
  fi
  nvidia-smi
  step "selfcheck, and NCCL in a world of one" 50 "${dyseg[@]}" selfcheck --device cuda --nccl
  step "op table" 30 "${program[@]}" bin/ops_test --gtest_filter='*OnCuda'
  if sanitizer=$(PATH=$PATH:/usr/local/cuda/bin command -v compute-sanitizer); then
    step compute-sanitizer 70 "${program[@]}" "$sanitizer" --error-exitcode 1 bin/ops_test --gtest_filter='*GradientsOnCuda'
  else
    summary+=("not run: compute-sanitizer is not installed")
  fi
}

train_demo() {
  rm -rf datasets output
  step "demo scenes" 10 "${dyseg[@]}" demo datasets/demo
  step "demo training" 40 "${dyseg[@]}" train --config configs/demo.yml --device "$device" --do_eval --log_iters 50 "$@"
}

time_reference() {
  local job=(bench --config configs/pspnet_resnet50_vd.yml --device "$device")
  local data=(--opts train_dataset.dataset_root=datasets/demo val_dataset=null)
  if [[ $device == cpu ]]; then
    step "reference step" 120 "${dyseg[@]}" "${job[@]}" --repeats 1 "${data[@]}"
    return
  fi
  for precision in tf32 bf16; do
    for norm in "" --fused_norm; do
      step "reference step, $precision $norm" 35 \
        "${dyseg[@]}" "${job[@]}" --repeats 30 --autotune --precision "$precision" ${norm:+"$norm"} "${data[@]}"
    done
    if "$python" -c 'import importlib.util as u; exit(not u.find_spec("torch"))' 2> /dev/null; then
      step "PyTorch's step, $precision" 50 "$python" peer/torch_peer.py reference train channels_last 30 --gpu "$precision"
    else
      summary+=("not run: PyTorch is not installed")
    fi
  done
}

main() {
  check
  if [[ $device == cpu ]]; then train_demo --iters 20; else train_demo; fi
  time_reference
  printf '\n=== Summary, after %d s\n' "$SECONDS"
  printf '%s\n' "${summary[@]}"
  return "$failed"
}

main 2>&1 | tee report.txt | grep -E '^(===|ok|FAILED|not run)|Median|checks failed|Device|#Images'
exit "${PIPESTATUS[0]}"
