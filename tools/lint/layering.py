"""Checks that each source folder includes only the folders before it and its own libraries, and stays small."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

# Each layer, and its folders in order.
FOLDERS = {
    "framework": ["support", "ranks", "memory", "backend", "replay", "graph", "weights", "cpu", "cuda"],
    "ops": ["support", "math", "shape", "nn", "labels", "losses", "optim"],
    "models": ["layers", "backbones", "segmenters"],
    "data": ["images", "planes", "transforms", "datasets", "loading", "check", "annotations", "polygons", "objects"],
    "engine": ["support", "tasks", "config", "weights", "infer", "eval", "report", "runs", "train", "onnx", "jobs"],
    "tools": ["dyseg", "gpu_kit"],
}
# A layer's top has its installed headers and their sources. Each counts as in the first folder, or in one of these.
TOP_FILES = {
    "framework/memory": "tensor.h",
    "framework/backend": "device.cpp launch.h launch.cpp launch_detail.h module.h module.cpp random.cpp tensor.cpp "
    "tensor_kernels.cpp",
    "framework/graph": "gradcheck.h gradcheck.cpp op.h op.cpp op_description.h op_description.cpp",
    "ops/losses": "loss.h loss.cpp",
    "ops/optim": "optimizer.h optimizer.cpp",
    "engine/tasks": "task.h",
    "engine/jobs": "jobs.cpp predictor.h predictor.cpp",
}
LAYERS = list(FOLDERS)
MOST_FILES = 21  # In one folder, besides installed headers.

# Whoever writes a model has only the installed headers.
ON_INSTALLED_HEADERS = ("models/backbones/", "models/segmenters/")

# A library's headers, by their first letters, and the paths that may include them.
LIBRARY_USERS = {
    "oneapi/": ("framework/cpu/",),
    "omp.h": ("framework/",),
    "cuda": ("framework/cuda/", "framework/backend/cuda_stream.h"),
    "cudnn": ("framework/cuda/",),
    "cublas": ("framework/cuda/",),
    "nccl.h": ("framework/cuda/",),
    "mpi.h": ("framework/ranks/",),
    "dyseg/framework/cpu/": ("framework/cpu/",),
    "dyseg/framework/cuda/": ("framework/cuda/",),
    "dyseg/framework/backend/backend.h": ("framework/", "ops/"),
    "opencv2/core": ("data/", "engine/", "tools/dyseg/program.cpp"),
    "spdlog/": ("tools/",),
    "csignal": ("tools/", "data/images/video/child_process.cpp"),
    "opencv2/imgproc": ("data/",),
    "opencv2/imgcodecs": (),
    "png.h": ("data/images/codecs/",),
    "jpeglib.h": ("data/images/codecs/",),
    "tiffio.h": ("data/images/codecs/",),
    "nifti": ("data/images/stacks/",),
    "webp/": ("data/images/codecs/",),
    "stb/": ("data/images/codecs/",),
    "libexif/": ("data/images/codecs/",),
    "csv.h": ("data/datasets/text_file.cpp",),
    "curl/": ("engine/weights/fetch/",),
    "archive": ("engine/weights/fetch/",),
    "onnx/": ("engine/onnx/",),
    "yaml-cpp/": ("data/datasets/yaml.cpp",),
    "pugixml": ("data/annotations/", "data/images/stacks/"),
    "Eigen/": ("engine/",),
    "CLI/": ("tools/",),
}
NEVER_IN_HEADERS = ("yaml-cpp/", "Eigen/", "nlohmann/", "spdlog/", "CLI/")


def rank_of(path: str) -> int:
    """The place of a file's folder in its layer."""
    layer, folder, *rest = path.split("/")
    if rest:
        return FOLDERS[layer].index(folder)
    homes = [home for home, names in TOP_FILES.items() if home.startswith(f"{layer}/") and folder in names.split()]
    return rank_of(f"{homes[0]}/") if homes else 0


def fault_of(path: str, header: str, installed: set[str]) -> str | None:
    own = path.split("/")[0]
    included = header.removeprefix("dyseg/")
    if ".." in header:
        return "write it as <dyseg/...>"
    if header.startswith("dyseg/") and header.split("/")[1] not in LAYERS[: LAYERS.index(own) + 1]:
        return f"{own}/ may use only the folders above it"
    if header.startswith(f"dyseg/{own}/") and rank_of(included) > rank_of(path):
        return f"the order of {own}/ is {', '.join(FOLDERS[own])}"
    if header.startswith("dyseg/") and path.startswith(ON_INSTALLED_HEADERS) and included not in installed:
        return "it is not installed"
    if header.startswith(NEVER_IN_HEADERS) and not path.endswith((".cpp", "/json_formats.h")):
        return "this library stays out of headers"
    for prefix, users in LIBRARY_USERS.items():
        if header.startswith(prefix) and not path.startswith(users):
            return f"it is for {', '.join(users) or 'no folder'}"
    return None


def engine_names(root: Path, sources: list[Path]) -> Iterator[str]:
    """A declaration lets a lower layer name an engine's type without an include."""
    texts = {source.relative_to(root): source.read_text() for source in sources}
    of_engine = "".join(text for path, text in texts.items() if path.parts[0] == "engine" and path.suffix == ".h")
    types = set(re.findall(r"^(?:class|struct) (\w+) [:{]", of_engine, re.MULTILINE))
    for path, text in texts.items():
        if path.parts[0] in LAYERS[: LAYERS.index("engine")]:
            for name in types & set(re.findall(r"^(?: *friend )?(?:class|struct) (\w+);", text, re.MULTILINE)):
                yield f"{path} names the engine's {name}"


def layout_faults(root: Path, sources: list[Path], installed: set[str]) -> Iterator[str]:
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
    installed = set((root / "cmake/PublicHeaders.cmake").read_text().replace(")", " ").split())
    for problem in [*layout_faults(root, sources, installed), *engine_names(root, sources)]:
        print(problem)
        faults += 1
    for source in sources:
        path = source.relative_to(root).as_posix()
        for number, line in enumerate(source.read_text().splitlines(), 1):
            include = re.match(r'\s*#\s*include\s*[<"](.+?)[>"]', line)
            if include and (fault := fault_of(path, include[1], installed)):
                print(f"{path}:{number}: includes {include[1]}: {fault}")
                faults += 1
    print(f"layering: {len(sources)} files, {faults} faults")
    return 1 if faults or not sources else 0


if __name__ == "__main__":
    sys.exit(main(Path.cwd()))
