"""Compares the masks that dyseg imports from COCO with pycocotools': check_coco.py PROGRAM"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask
from report import Report

IMAGES = 400


def random_polygon(random, width, height, number):
    """It may cross itself and leave the image. Whole and half coordinates are where rounding rules differ."""
    points = random.uniform(-0.2, 1.2, (random.integers(3, 12), 2)) * (width, height)
    return [points, points.round(), (2 * points).round() / 2][number % 3].ravel().tolist()


def main():
    random = np.random.default_rng(0)
    export = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "shape"}]}
    expected = []
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for i in range(IMAGES):
            width, height = random.integers(1, 120, 2).tolist()
            Image.new("L", (width, height)).save(root / f"{i}.png")
            polygon = random_polygon(random, width, height, i)
            runs = coco_mask.frPyObjects([polygon], height, width)[0]
            expected.append(coco_mask.decode(runs))
            segmentation = [polygon] if i % 4 else {"size": runs["size"], "counts": runs["counts"].decode()}
            export["images"].append({"id": i, "file_name": f"{i}.png", "width": width, "height": height})
            export["annotations"].append({"image_id": i, "category_id": 1, "segmentation": segmentation})
        (root / "coco.json").write_text(json.dumps(export))
        subprocess.run([sys.argv[1], "import", root / "coco.json", root / "set"], check=True, capture_output=True)
        found = [np.asarray(Image.open(root / f"set/labels/{i}.png")) for i in range(IMAGES)]
    report = Report()
    report.above("pixels that the shapes cover", sum(int(mask.sum()) for mask in expected), 100_000)
    report.at_most("pixels that differ", sum(int((a != b).sum()) for a, b in zip(found, expected, strict=True)), 0)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
