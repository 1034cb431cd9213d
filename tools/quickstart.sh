#!/usr/bin/env bash
# Builds dyseg, then trains, evaluates and runs a small PSPNet on scenes that it draws.
source "$(dirname "$0")/common.sh"

tools/setup.sh build
targets=dyseg_program build default -DDYSEG_TESTS=OFF
PATH=$PWD/build/bin:$PATH

if [[ ! -f datasets/demo/class_names.txt ]]; then
  show dyseg demo datasets/demo
fi
show dyseg train --config configs/demo.yml --save_dir output/demo --overwrite --do_eval --log_iters 50
show dyseg eval --config configs/demo.yml --model_path output/demo
show dyseg infer datasets/demo/images/val_000.png --model_path output/demo

printf '\nOpen output/result/added_prediction/val_000.png to see the result. The program is build/bin/dyseg.\n'
