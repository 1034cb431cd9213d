"""Checks that each source folder includes only the folders above it, and only its own libraries."""

import re
import sys
from pathlib import Path

LAYERS = ["framework", "ops", "models", "data", "engine", "tools"]

# A library's headers, by their first letters, and the paths that may include them.
LIBRARY_USERS = {
    "oneapi/": ("framework/cpu/",),
    "omp.h": ("framework/",),
    "cuda": ("framework/cuda/",),
    "cudnn": ("framework/cuda/",),
    "cublas": ("framework/cuda/",),
    "nccl.h": ("framework/cuda/",),
    "mpi.h": ("framework/ranks/",),
    "dyseg/framework/cpu/": ("framework/cpu/",),
    "dyseg/framework/cuda/": ("framework/cuda/", "framework/launch.h"),
    "dyseg/framework/backend/backend.h": ("framework/", "ops/"),
    "opencv2/core": ("data/", "engine/"),
    "opencv2/imgproc": ("data/",),
    "opencv2/imgcodecs": (),
    "png.h": ("data/images/codecs/",),
    "jpeglib.h": ("data/images/codecs/",),
    "tiffio.h": ("data/images/codecs/",),
    "stb/": ("data/images/codecs/",),
    "curl/": ("engine/weights/fetch/",),
    "archive": ("engine/weights/fetch/",),
    "onnx/": ("engine/onnx/",),
    "yaml-cpp/": ("engine/",),
    "Eigen/": ("engine/",),
    "CLI/": ("tools/",),
}
NEVER_IN_HEADERS = ("yaml-cpp/", "Eigen/", "nlohmann/", "spdlog/", "CLI/")


def fault_of(path: str, header: str) -> str | None:
    own = path.split("/")[0]
    if ".." in header:
        return "write it as <dyseg/...>"
    if header.startswith("dyseg/") and header.split("/")[1] not in LAYERS[: LAYERS.index(own) + 1]:
        return f"{own}/ may use only the folders above it"
    if header.startswith(NEVER_IN_HEADERS) and not path.endswith(".cpp"):
        return "this library stays out of headers"
    for prefix, users in LIBRARY_USERS.items():
        if header.startswith(prefix) and not path.startswith(users):
            return f"it is for {', '.join(users) or 'no folder'}"
    return None


def main(root: Path) -> int:
    sources = [p for layer in LAYERS for p in sorted((root / layer).rglob("*")) if p.suffix in (".h", ".cuh", ".cpp")]
    faults = 0
    for source in sources:
        path = source.relative_to(root).as_posix()
        for number, line in enumerate(source.read_text().splitlines(), 1):
            include = re.match(r'\s*#\s*include\s*[<"](.+?)[>"]', line)
            if include and (fault := fault_of(path, include[1])):
                print(f"{path}:{number}: includes {include[1]}: {fault}")
                faults += 1
    print(f"layering: {len(sources)} files, {faults} faults")
    return 1 if faults or not sources else 0


if __name__ == "__main__":
    sys.exit(main(Path.cwd()))
