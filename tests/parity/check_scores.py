"""Compares the scores by volume with MONAI's, and the object tables with scikit-image's: check_scores.py PROGRAM"""

import csv
import importlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np
import tifffile
import torch
from report import Report
from scipy.ndimage import gaussian_filter
from skimage import measure

# MONAI's networks, which its import loads, use a decorator that PyTorch has dropped. Its metrics do not.
torch.jit.interface = lambda declared: declared
metrics = importlib.import_module("monai.metrics")

PROGRAM = Path(sys.argv[1]).resolve()
MODEL = Path("tests/fixtures/format_3").resolve()
TOLERANCE = 1.9
CASES = 24
DATASET = {
    "type": "Dataset",
    "dataset_root": ".",
    "val_path": "val.txt",
    "num_classes": 2,
    "img_channels": 2,
    "band_files": ["_0000", "_0001"],
    "standardize": True,
    "slice_plane": "coronal",
    "neighbor_slices": 2,
    "transforms": [
        {"type": "PaddingToMultiple", "size_divisor": 16},
        {"type": "Normalize", "mean": [0.5], "std": [0.125]},
    ],
}


def dyseg(*words):
    subprocess.run([PROGRAM, *map(str, words), "--model_path", MODEL], check=True, stdout=subprocess.DEVNULL)


def rows_of(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


class Case:
    """Random blobs with an uneven spacing: a volume, or for odd numbers one image."""

    def __init__(self, number):
        random = np.random.default_rng(number)
        self.name, self.is_flat = f"case{number}", number % 2 == 1
        shape = (70, 90) if self.is_flat else (9, 40, 45)
        self.spacing = [float(step) for step in random.integers(3, 25, len(shape)) / 8]
        self.ending = ".ome.tif" if self.is_flat else ".nii.gz"
        field, other = (gaussian_filter(random.normal(size=shape), 2.5) for _ in range(2))
        self.label = field + other / 2 > field.std()
        self.save("_label", self.label.astype("uint8"))
        for k, gain in enumerate((200, -120)):
            self.save(f"_000{k}", (gain * (field > field.std()) + random.integers(300, 500, shape)).astype("uint16"))

    def save(self, mark, values):
        if self.is_flat:
            sizes = dict(zip(("PhysicalSizeY", "PhysicalSizeX"), self.spacing, strict=True))
            tifffile.imwrite(self.name + mark + self.ending, values, metadata=sizes)
        else:  # So that the coronal slices are the array's.
            z, y, x = self.spacing
            affine = np.array([[0, 0, x, 0], [z, 0, 0, 0], [0, -y, 0, 0], [0, 0, 0, 1]])
            nibabel.save(nibabel.Nifti1Image(values, affine), self.name + mark + self.ending)

    def prediction(self):
        if self.is_flat:
            return np.load(f"output/result/logits/{self.name}.npy").argmax(0) == 1
        return nibabel.load(f"output/result/pseudo_color_prediction/{self.name}.nii.gz").get_fdata() == 1

    def scores(self):
        both = [torch.from_numpy(mask[None, None]) for mask in (self.prediction(), self.label)]
        options = {"include_background": True, "spacing": self.spacing}
        found, true = measure.label(self.prediction()), measure.label(self.label)
        pairs, shared = np.unique(
            [found[(found > 0) & (true > 0)], true[(found > 0) & (true > 0)]], axis=1, return_counts=True
        )
        sizes = np.bincount(found.ravel())[pairs[0]] + np.bincount(true.ravel())[pairs[1]]
        return {
            "dice": metrics.compute_dice(*both),
            "iou": metrics.compute_iou(*both),
            "hd95": metrics.compute_hausdorff_distance(*both, percentile=95, **options),
            "surface_dice": metrics.compute_surface_dice(*both, [TOLERANCE], **options),
            "labelled_objects": true.max(),
            "predicted_objects": found.max(),
            "matched_objects": (shared / (sizes - shared) > 0.5).sum(),
        }

    def objects(self):
        for region in measure.regionprops(measure.label(self.prediction()), spacing=self.spacing):
            own = {"pixels": region.num_pixels, "area" if self.is_flat else "volume": region.area}
            yield own | {"length": region.axis_major_length} | dict(zip("xyz", region.centroid[::-1], strict=False))


def compare(report, peer, found, expected):
    errors = {}
    for row, values in zip(found, expected, strict=True):
        for key, value in values.items():
            errors.setdefault(key, []).append(abs(float(row[key]) - float(value)) / max(float(value), 1))
    for key, own in errors.items():
        report.at_most(f"{key} against {peer}, {len(own)} times", np.max(own), 1e-5)


def main():
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        cases = [Case(number) for number in range(CASES)]
        Path("val.txt").write_text("".join(f"{c.name}_0000{c.ending} {c.name}_label{c.ending}\n" for c in cases))
        Path("job.yml").write_text(json.dumps({"val_dataset": DATASET, "model": {"type": "UNet", "base_channels": 2}}))
        dyseg("infer", "val.txt", "--save_objects", "--save_logits")
        dyseg("eval", "--config", "job.yml", "--shape_scores", "--surface_tolerance", TOLERANCE, "--csv", "scores.csv")
        scores = [row for row in rows_of("scores.csv") if row["class_id"] == "1"]
        compare(report, "MONAI or scikit-image", scores, [case.scores() for case in cases])
        objects = [row for case in cases for row in rows_of(f"output/result/objects/{case.name}.csv")]
        compare(report, "scikit-image", objects, [own for case in cases for own in case.objects()])
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
