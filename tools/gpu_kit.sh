#!/usr/bin/env bash
# Packs what a GPU host without a network or development packages needs in order to check and time dyseg.
# There: tar xf gpu_kit.tar.xz && gpu_kit/run.sh
source "$(dirname "$0")/common.sh"

tools/setup.sh build test
targets="dyseg_program ops_test" build default -DDYSEG_TESTS=ON

kit=build/gpu_kit
rm -rf "$kit"
mkdir -p "$kit"/{bin,lib,peer}
cp build/bin/dyseg build/tests/ops_test "$kit/bin/"
cp -r configs tools/gpu_kit/run.sh "$kit/"
cp tools/bench/{timing,torch_peer,torch_pspnet}.py "$kit/peer/"
# The host has its own C and C++ runtimes. NVIDIA's libraries load on demand, so ldd does not list them.
ldd build/bin/dyseg build/tests/ops_test | awk '$2 == "=>" {print $3}' | sort -u |
  grep -vE '/(libc|libm|libmvec|libdl|librt|libpthread|libstdc\+\+|libgcc_s)\.so' |
  while read -r library; do cp -Lf "$library" "$kit/lib/"; done
strip --strip-unneeded "$kit"/bin/* "$kit"/lib/libdyseg.so.*

tar -C build -cf - gpu_kit | xz -3 --threads=0 > build/gpu_kit.tar.xz
bytes=$(stat -c %s build/gpu_kit.tar.xz)
echo "build/gpu_kit.tar.xz: $((bytes >> 20)) MiB"
((bytes < 40 << 20)) || { echo "gpu_kit.sh: the kit must stay under 40 MiB" >&2 && exit 1; }
