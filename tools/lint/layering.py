"""Checks that each source folder includes only the folders before it and its own libraries, and stays small."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

# Each layer, and its folders in order. The files at a layer's top are its installed headers and their sources.
FOLDERS = {
    "framework": ["support", "ranks", "memory", "backend", "replay", "graph", "weights", "cpu", "cuda"],
    "ops": ["support", "math", "shape", "nn", "labels", "losses", "optim"],
    "models": ["parts", "backbones", "segmenters"],
    "data": ["images", "planes", "transforms", "datasets", "loading", "check", "annotations", "preparing", "polygons"],
    "engine": ["support", "config", "weights", "infer", "eval", "report", "runs", "train", "onnx", "jobs"],
    "tools": ["dyseg", "gpu_kit"],
}
LAYERS = list(FOLDERS)
MOST_FILES = 21  # In one folder, besides installed headers.

# They include their GPU side, which only nvcc sees.
LAUNCHERS = ("framework/launch.h", "framework/backend/launch_rows.h")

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
    "dyseg/framework/cuda/": ("framework/cuda/", *LAUNCHERS),
    "dyseg/framework/backend/backend.h": ("framework/", "ops/"),
    "opencv2/core": ("data/", "engine/", "tools/dyseg/main.cpp"),
    "spdlog/": ("tools/",),
    "csignal": ("tools/",),
    "opencv2/imgproc": ("data/",),
    "opencv2/imgcodecs": (),
    "png.h": ("data/images/codecs/",),
    "jpeglib.h": ("data/images/codecs/",),
    "tiffio.h": ("data/images/codecs/",),
    "webp/": ("data/images/codecs/",),
    "stb/": ("data/images/codecs/",),
    "libexif/": ("data/images/codecs/",),
    "csv.h": ("data/datasets/text_file.cpp",),
    "curl/": ("engine/weights/fetch/",),
    "archive": ("engine/weights/fetch/",),
    "onnx/": ("engine/onnx/",),
    "yaml-cpp/": ("data/datasets/yaml.cpp",),
    "pugixml": ("data/annotations/",),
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
    if header.startswith(f"dyseg/{own}/") and path.count("/") > 1 and header.count("/") > 2 and path not in LAUNCHERS:
        order = FOLDERS[own]
        if order.index(header.split("/")[2]) > order.index(path.split("/")[1]):
            return f"the order of {own}/ is {', '.join(order)}"
    if header.startswith(NEVER_IN_HEADERS) and not path.endswith((".cpp", "/json_formats.h")):
        return "this library stays out of headers"
    for prefix, users in LIBRARY_USERS.items():
        if header.startswith(prefix) and not path.startswith(users):
            return f"it is for {', '.join(users) or 'no folder'}"
    return None


def layout_faults(root: Path, sources: list[Path]) -> Iterator[str]:
    installed = set((root / "cmake/PublicHeaders.cmake").read_text().replace(")", " ").split())
    paths = [source.relative_to(root) for source in sources if source.relative_to(root).as_posix() not in installed]
    for folder, count in Counter(path.parent for path in paths).items():
        if len(folder.parts) > 1 and count > MOST_FILES:
            yield f"{folder} has {count} files: split it"
    for path in paths:
        if len(path.parts) == 2 and path.suffix == ".h":
            yield f"{path} is not installed: move it into a folder"


def main(root: Path) -> int:
    sources = [p for layer in LAYERS for p in sorted((root / layer).rglob("*")) if p.suffix in (".h", ".cuh", ".cpp")]
    faults = 0
    for problem in layout_faults(root, sources):
        print(problem)
        faults += 1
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
