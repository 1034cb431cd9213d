#!/usr/bin/env bash
# Builds a wheel into build-wheel/dist, with every library that a bare system lacks. With a CUDA toolkit, it has the GPU
# back end, unless DYSEG_CUDA is OFF. If PYTHON is 3.12 or newer, the wheel serves all those; otherwise only that one.
source "$(dirname "$0")/common.sh"

tools/setup.sh build
cache_dir+=/$("${PYTHON:-python3}" -c 'import sys; print(sys.implementation.cache_tag)')
PATH=$(python_env tools/wheel_requirements.txt)/bin:$PATH
rm -rf build-wheel/{plain,renamed,dist}
pip wheel . --no-deps --no-build-isolation --wheel-dir build-wheel/plain \
  --config-settings=cmake.define.DYSEG_CUDA="${DYSEG_CUDA:-IF_FOUND}"

# Debian's OpenCV needs libX11, through libGLX. auditwheel takes that for a part of every system, but not by another name.
renamed=$PWD/build-wheel/renamed
mkdir "$renamed"
cp "$(c++ -print-file-name=libGLX.so.0)" "$renamed"
cp "$(c++ -print-file-name=libX11.so.6)" "$renamed/libX11_copy.so.6"
patchelf --set-soname libX11_copy.so.6 "$renamed/libX11_copy.so.6"
patchelf --replace-needed libX11.so.6 libX11_copy.so.6 "$renamed/libGLX.so.0"
# Several processes need the MPI that their launcher belongs to.
LD_LIBRARY_PATH=$renamed auditwheel repair build-wheel/plain/*.whl --exclude 'libmpi.so.*' --wheel-dir build-wheel/dist
