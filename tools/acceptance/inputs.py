"""Data sets and large images, made from CamVid's."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import tifffile
from PIL import Image


def pairs(camvid: Path, name: str = "train.txt") -> Iterator[tuple[Any, Any]]:
    for line in (camvid / name).read_text().splitlines():
        image, label = line.split()
        yield Image.open(camvid / image), Image.open(camvid / label)


def write_set(folder: Path, name: str, items: list[tuple[Any, Any]]) -> Path:
    folder.mkdir(exist_ok=True)
    for i, (image, label) in enumerate(items):
        image.save(folder / f"{name}{i}.jpg", quality=95)
        label.save(folder / f"{name}{i}.png")
    (folder / f"{name}.txt").write_text("".join(f"{name}{i}.jpg {name}{i}.png\n" for i in range(len(items))))
    return folder


def resized(pair: tuple[Any, Any], size: tuple[int, int]) -> tuple[Any, Any]:
    return pair[0].resize(size), pair[1].resize(size, Image.Resampling.NEAREST)


def write_tiled_tiff(path: Path, camvid: Path, side: int, of_labels: bool = False) -> None:
    tiles = [np.asarray(pair[of_labels])[:256, :256] for pair in pairs(camvid, "eval.txt")]
    count = ((side + 255) // 256) ** 2
    content = (tiles[i % len(tiles)] for i in range(count))
    shape = (side, side, *tiles[0].shape[2:])
    tifffile.imwrite(path, content, shape=shape, dtype="uint8", tile=(256, 256), bigtiff=True)


def write_sequence(path: Path, camvid: Path, count: int) -> None:
    """A stack, a volume or a video, by its name."""
    frames = np.stack([np.asarray(image.convert("L")) for image, _ in pairs(camvid, "eval.txt")])
    frames = frames[np.arange(count) % len(frames)]
    if path.suffix == ".tif":
        tifffile.imwrite(path, frames, imagej=True, metadata={"axes": "ZYX"})
    elif path.suffix == ".gz":
        nibabel.save(nibabel.Nifti1Image(frames.T, np.eye(4)), path)
    else:
        size = f"{frames.shape[2]}x{frames.shape[1]}"
        reading = ["-f", "rawvideo", "-pixel_format", "gray", "-video_size", size, "-i", "-"]
        subprocess.run(
            ["ffmpeg", "-v", "error", *reading, "-preset", "superfast", "-y", path], input=frames.tobytes(), check=True
        )


def link_many(folder: Path, camvid: Path, count: int) -> Path:
    """`count` pairs under names of their own."""
    folder.mkdir()
    lines = (camvid / "train.txt").read_text().splitlines()
    for i in range(count):
        for source, ending in zip(lines[i % len(lines)].split(), ("jpg", "png"), strict=True):
            os.symlink(camvid / source, folder / f"{i}.{ending}")
    (folder / "train.txt").write_text("".join(f"{i}.jpg {i}.png\n" for i in range(count)))
    return folder


def write_coco(folder: Path, camvid: Path, count: int) -> Path:
    """Links to one image, each with ten polygons of twenty corners."""
    folder.mkdir()
    source = camvid / (camvid / "train.txt").read_text().split()[0]
    width, height = Image.open(source).size
    random = np.random.default_rng(0)
    images = [{"id": i, "file_name": f"{i}{source.suffix}", "width": width, "height": height} for i in range(count)]
    for image in images:
        (folder / image["file_name"]).symlink_to(source)
    polygons = random.uniform(0, min(width, height), (10 * count, 1, 40)).round(1).tolist()
    annotations = [{"image_id": i // 10, "category_id": i % 3, "segmentation": p} for i, p in enumerate(polygons)]
    categories = [{"id": i, "name": name} for i, name in enumerate(("road", "car", "tree"))]
    export = folder / "coco.json"
    export.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    return export


def share_of_equal_pixels(first: Path, second: Path) -> float:
    return float(np.mean(np.asarray(Image.open(first)) == np.asarray(Image.open(second))))
