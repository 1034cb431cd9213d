#!/usr/bin/env bash
# Packs what a GPU host without a network or development packages needs in order to check and time dyseg.
# Usage: tools/gpu_kit.sh [CAMVID]    CAMVID is the data set's folder, by default datasets/camvid if that exists.
# There: tar xf gpu_kit.tar.xz && gpu_kit/run.sh
source "$(dirname "$0")/common.sh"

tools/setup.sh build test
build default -DDYSEG_TESTS=ON -DDYSEG_CUDA=IF_FOUND

kit=build/gpu_kit
rm -rf "$kit"
mkdir -p "$kit"/{bin,lib,peer,datasets}
cp build/bin/dyseg build/tests/ops_test "$kit/bin/"
cp -r configs tools/gpu_kit/{run.sh,ratios.py} "$kit/"
cp tools/bench/torch_{forms,models,pspnet,dinov2,segformer}.py "$kit/peer/"
[[ ! -f build/lib/libkernel_times.so ]] || cp build/lib/libkernel_times.so "$kit/lib/"
camvid=${1:-datasets/camvid}
if [[ $# -gt 0 || -d $camvid ]]; then
  cp -rL "$camvid" "$kit/datasets/camvid"
else
  echo "gpu_kit.sh: there is no $camvid, so the kit will train on drawn scenes" >&2
fi
# The host has its own C and C++ runtimes. NVIDIA's libraries load on demand, so ldd does not list them.
ldd build/bin/dyseg build/tests/ops_test | awk '$2 == "=>" {print $3}' | sort -u |
  grep -vE '/(libc|libm|libmvec|libdl|librt|libpthread|libstdc\+\+|libgcc_s)\.so' |
  while read -r library; do cp -Lf "$library" "$kit/lib/"; done
cp -Lf build/tests/lib/libdyseg.so.* "$kit/lib/" # It also exports what the tests use.
strip --strip-unneeded "$kit"/bin/* "$kit"/lib/libdyseg.so.*

tar -C build -cf - gpu_kit | xz -3 --threads=0 > build/gpu_kit.tar.xz
bytes=$(stat -c %s build/gpu_kit.tar.xz)
echo "build/gpu_kit.tar.xz: $((bytes >> 20)) MiB"
((bytes < 60 << 20)) || { echo "gpu_kit.sh: the kit must stay under 60 MiB" >&2 && exit 1; }
