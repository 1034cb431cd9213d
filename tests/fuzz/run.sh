#!/usr/bin/env bash
# Fuzzes each parser under AddressSanitizer and UndefinedBehaviorSanitizer. Findings and corpora stay in build-fuzz/.
# Usage: tests/fuzz/run.sh [SECONDS [pickle|safetensors|lists|annotations]...]
source "$(dirname "$0")/../../tools/common.sh"
seconds=${1:-600}
parsers=("${@:2}")
((${#parsers[@]})) || parsers=(pickle safetensors lists annotations)

tools/setup.sh build fuzz
clang=$(command -v clang++-22 || command -v clang++)
targets=fuzzer build fuzz -DCMAKE_CXX_COMPILER="$clang"
cd build-fuzz
mkdir -p corpus/{pickle,safetensors,lists,annotations} root
touch root/{a,b,"a b"}
cp ../tests/framework/fixtures/*.pdparams corpus/pickle/
cp ../tests/fuzz/seeds/*.json corpus/annotations/
printf 'a b\r\n"a b",b\n' > corpus/lists/plain
printf '\xff\xfea\0\t\0b\0' > corpus/lists/utf16
header='{"__metadata__":{"k":"v"},"w":{"dtype":"F16","shape":[1,2,1,2],"data_offsets":[0,8]}}'
printf '%b\0\0\0\0\0\0\0%s12345678' "\\x$(printf %x ${#header})" "$header" > corpus/safetensors/half

export DYSEG_FUZZ_ROOT=$PWD/root OMP_NUM_THREADS=1
for parser in "${parsers[@]}"; do
  DYSEG_FUZZ=$parser bin/fuzzer "corpus/$parser" -max_total_time="$seconds" -timeout=10 -malloc_limit_mb=200 \
    -artifact_prefix="$parser-" 2> "$parser.log" || { tail -60 "$parser.log" && exit 1; }
  echo "$parser: $(tail -1 "$parser.log")"
done
