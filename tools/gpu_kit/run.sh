#!/usr/bin/env bash
# Checks and times dyseg on this host's first GPU, and writes report.txt and results/. It goes on after a failure.
# Usage: run.sh [cpu] [models [CONFIG...]]    PYTHON names a Python that has PyTorch.
# With cpu it only tries the kit itself. With models it times one model of each other family, or those of the configs.
cd "$(dirname "$0")" || exit 1
device=cuda part=reference
[[ ${1:-} != cpu ]] || { device=cpu && shift; }
[[ ${1:-} != models ]] || { part=models && shift; }
[[ $part == models || $# == 0 ]] || { echo "usage: run.sh [cpu] [models [CONFIG...]]" >&2 && exit 2; }
models=("$@")
((${#models[@]})) || models=(camvid_dinov2 segformer_b0 pp_liteseg_stdc1 deeplabv3p_resnet50_vd unet ocrnet_hrnet_w18)
python=${PYTHON:-python3}
export XDG_CACHE_HOME=$PWD/cache TORCHINDUCTOR_CACHE_DIR=$PWD/cache/inductor
# PyTorch's wheels bring cuDNN, cuBLAS, NCCL and CUPTI, which serve if the system has none.
wheels=$("$python" -c 'import glob, nvidia; print(":".join(glob.glob(list(nvidia.__path__)[0] + "/*/lib")))' 2> /dev/null)
libraries=$PWD/lib:${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/cuda/lib64${wheels:+:$wheels}
ours=(env "LD_LIBRARY_PATH=$libraries")
deadline=465
summary=()
failed=0

forms=("train bf16 2" "train tf32 2" "infer bf16 1" "train bf16 16")
[[ $part == reference ]] && models=(pspnet_resnet50_vd) || forms=("train bf16 4" "infer bf16 1")
precisions=(tf32 bf16)
repeats=30
peer_seconds=70
short=()
if [[ $device == cpu ]]; then forms=("train fp32 2") precisions=(fp32) repeats=1 peer_seconds=300 short=(--iters 20); fi
cases=()
for model in "${models[@]}"; do cases+=("${forms[@]/#/$model }"); done
has_torch=$("$python" -c 'import importlib.util as u; print("yes" if u.find_spec("torch") else "")' 2> /dev/null)

# step NAME SECONDS COMMAND...: no step runs past the deadline.
step() {
  local start=$SECONDS result=ok limit=$(($2 < deadline - SECONDS ? $2 : deadline - SECONDS))
  printf '\n=== %s\n' "$1"
  if ((limit < 1)); then
    result="FAILED (no time left)" failed=1
  else
    timeout --kill-after=2 "$limit" "${@:3}" || { result="FAILED ($?)" && failed=1; }
  fi
  summary+=("$result: $1, $((SECONDS - start)) s")
}

# Compiling takes the CPU a minute or two for each case, so it runs beside the checks, which time nothing.
start_compiling() {
  [[ $has_torch && $device == cuda ]] || return 0
  for case in "${cases[@]}"; do
    # shellcheck disable=SC2086
    timeout --kill-after=2 170 "$python" peer/torch_forms.py $case &> "results/compile-${case// /-}.txt" &
  done
}

check() {
  if [[ $device == cpu ]]; then
    step selfcheck 50 "${ours[@]}" bin/dyseg selfcheck --device cpu
    step "op table" 90 "${ours[@]}" bin/ops_test --gtest_filter='*OnCpu'
    return
  fi
  nvidia-smi
  step "selfcheck, and NCCL in a world of one" 150 "${ours[@]}" bin/dyseg selfcheck --device cuda --nccl
  step "op table" 75 "${ours[@]}" bin/ops_test --gtest_filter='*OnCuda'
  if sanitizer=$(PATH=$PATH:/usr/local/cuda/bin command -v compute-sanitizer); then
    local under=("${ours[@]}" "$sanitizer" --error-exitcode 1)
    step "compute-sanitizer, memory" 45 "${under[@]}" bin/ops_test --gtest_filter='*Tuned*OnCuda'
    step "compute-sanitizer, races" 30 "${under[@]}" --tool racecheck --kernel-name kns=sum_in_block \
      --kernel-name kns=share_rows bin/ops_test --gtest_filter='*Tuned*OnCuda'
  else
    summary+=("not run: compute-sanitizer is not installed")
  fi
}

train() {
  for precision in "${precisions[@]}"; do
    step "training $config in $precision" 50 "${ours[@]}" bin/dyseg train --config "configs/$config" --device "$device" \
      --precision "$precision" --do_eval --log_iters 100 --save_dir "output/$precision" "${short[@]}"
  done
}

time_cases() {
  local model work precision batch name job
  for case in "${cases[@]}"; do
    read -r model work precision batch <<< "$case"
    name=${case// /-}
    job=(bin/dyseg bench --config "configs/$model.yml" --device "$device" --work "$work" --precision "$precision"
      --repeats "$repeats" --opts "batch_size=$batch" "train_dataset.dataset_root=$data" val_dataset=null)
    step "dyseg, $case" 60 "${ours[@]}" "${job[@]}" --json "results/dyseg-$name.json"
    [[ $has_torch ]] && step "PyTorch, $case" "$peer_seconds" "$python" peer/torch_forms.py "$model" "$work" "$precision" \
      "$batch" --device "$device" --repeats "$repeats" --json "results/torch-$name.json" --kernels "results/torch-$name.txt"
    [[ $device == cuda && $precision == bf16 && $batch -le 4 ]] || continue
    step "dyseg's kernels, $case" 15 "${ours[@]}" "CUDA_INJECTION64_PATH=$PWD/lib/libkernel_times.so" "${job[@]}"
    [[ -f results/torch-$name.txt ]] && cat "results/torch-$name.txt"
  done
  [[ $has_torch ]] || summary+=("not run: PyTorch is not installed")
}

main() {
  rm -rf datasets/demo output results
  mkdir -p results
  data=datasets/camvid config=camvid_small.yml
  if [[ ! -d $data ]]; then
    data=datasets/demo config=demo.yml
    summary+=("not run: the kit was packed without CamVid")
    step "demo scenes" 10 "${ours[@]}" bin/dyseg demo "$data"
  fi
  start_compiling
  if [[ $part == reference ]]; then
    check
    train
  fi
  wait
  time_cases
  printf '\n=== Ratios\n'
  "$python" ratios.py results "${cases[@]}"
  printf '\n=== Summary, after %d s\n' "$SECONDS"
  printf '%s\n' "${summary[@]}"
  return "$failed"
}

main 2>&1 | tee report.txt | grep -E '^(===|ok|FAILED|not run|PyTorch|\|)|Median|checks failed|Device|#Images|WARNING|graph'
exit "${PIPESTATUS[0]}"
