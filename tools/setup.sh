#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that are missing. It never installs CUDA: the build uses a toolkit if it finds one.
# Usage: tools/setup.sh [build|test|lint|python]...
set -euo pipefail

packages=()
for group in "${@:-build}"; do
  case $group in
    build)
      packages+=(g++ cmake ninja-build ccache libdnnl-dev libfmt-dev libspdlog-dev nlohmann-json3-dev libyaml-cpp-dev
        libeigen3-dev libcli11-dev libopencv-core-dev libopencv-imgproc-dev libpng-dev libjpeg-dev libtiff-dev libstb-dev) ;;
    test) packages+=(libgtest-dev libgmock-dev) ;;
    lint) packages+=(git clang-format clang-tidy libomp-dev shellcheck) ;;
    python) packages+=(python3 python3-venv libgl1 libglib2.0-bin) ;; # PaddleSeg's OpenCV needs the last two.
    *) echo "setup.sh: unknown group '$group'; use build, test, lint or python" >&2 && exit 2 ;;
  esac
done

if ! command -v dpkg-query > /dev/null; then
  echo "setup.sh: this is not Debian or Ubuntu. The build needs your system's form of: ${packages[*]}" >&2
  exit 0
fi

missing=()
for package in "${packages[@]}"; do
  [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2> /dev/null) =~ (^|$'\n')installed ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

echo "Installing: ${missing[*]}"
as_root=()
((EUID == 0)) || as_root=(sudo)
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
