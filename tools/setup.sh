#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that are missing. It never installs CUDA: the build uses a toolkit if it finds one.
# Usage: tools/setup.sh [build|test|package|lint|fuzz|python|slurm]...
set -euo pipefail

as_root=()
((EUID == 0)) || as_root=(sudo)

installed() { [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2> /dev/null) =~ (^|$'\n')installed ]]; }

offered() {
  installed "$1" || { command -v apt-get > /dev/null && "${as_root[@]}" apt-get update -qq && apt-cache show "$1" &> /dev/null; }
}

packages=()
for group in "${@:-build}"; do
  case $group in
    build)
      packages+=(g++ cmake ninja-build ccache libdnnl-dev libfmt-dev libspdlog-dev nlohmann-json3-dev libyaml-cpp-dev
        libeigen3-dev libcli11-dev libopencv-core-dev libopencv-imgproc-dev libpng-dev libjpeg-dev libtiff-dev libstb-dev
        libwebp-dev libexif-dev libcsv-dev nettle-dev libpugixml-dev libarchive-dev libnifti2-dev libniftiio-dev
        libonnx-dev libprotobuf-dev ca-certificates openmpi-bin libopenmpi-dev)
      # Debian has three builds of libcurl's headers, which exclude each other.
      installed libcurl4-gnutls-dev || packages+=(libcurl4-openssl-dev) ;;
    package) packages+=(dpkg-dev file git) ;;
    test) packages+=(libgtest-dev libgmock-dev gdal-bin ffmpeg) ;;
    lint)
      packages+=(git clang-format shellcheck)
      # Version 22 leaves system headers alone, which makes it three times as fast.
      if offered clang-tidy-22; then
        packages+=(clang-tidy-22 libclang-rt-22-dev libomp-22-dev)
      else
        packages+=(clang-tidy libclang-rt-dev libomp-dev)
      fi ;;
    fuzz)
      if offered clang-22; then packages+=(clang-22 libclang-rt-22-dev libomp-22-dev); else packages+=(clang libclang-rt-dev libomp-dev); fi ;;
    slurm) packages+=(slurmctld slurmd slurm-client munge libpmix-dev) ;;
    python) packages+=(time python3 python3-venv python3-dev libgl1 libglib2.0-bin) ;; # OpenCV's wheel and labelme need the last two.
    *) echo "setup.sh: unknown group '$group'; use build, test, package, lint, fuzz, python or slurm" >&2 && exit 2 ;;
  esac
done

if ! command -v dpkg-query > /dev/null; then
  echo "setup.sh: this is not Debian or Ubuntu. The build needs your system's form of: ${packages[*]}" >&2
  exit 0
fi

missing=()
for package in "${packages[@]}"; do
  installed "$package" || missing+=("$package")
done
((${#missing[@]})) || exit 0

echo "Installing: ${missing[*]}"
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
