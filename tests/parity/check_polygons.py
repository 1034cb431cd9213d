"""Has labelme, pycocotools, GDAL and Shapely read the polygons that dyseg writes: check_polygons.py PROGRAM"""

import csv
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import labelme
import numpy as np
import pyogrio.raw
import pyproj
import rasterio.features
import shapely
from PIL import Image
from pycocotools.coco import COCO
from report import Report
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

PROGRAM = Path(sys.argv[1]).resolve()
FIXTURE = Path("tests/fixtures/format_1").resolve()
NAMES = ["_background_", "=SUM(A1)", 'a "b" \\ c', "</script>", "路 🚗", "007"]
PLACES = {
    "EPSG:32633": rasterio.Affine(0.5, 0.1, 500000, 0.1, -0.5, 4000000),
    "EPSG:4326": rasterio.Affine(1e-4, 0, 10, 0, -1e-4, 60),
    "EPSG:3857": rasterio.Affine(2, 0, 1000000, 0, -2, 8000000),
}


def infer(image, *flags):
    subprocess.run(
        [PROGRAM, "infer", image, "--model_path", "model.safetensors", *flags], check=True, stdout=subprocess.DEVNULL
    )
    return np.asarray(Image.open("output/result/pseudo_color_prediction/scene.png"))


def prepare():
    """Noise breaks the fixture's answer into many patches and holes."""
    with safe_open(FIXTURE / "checkpoint/model.safetensors", "numpy") as model:
        metadata = model.metadata() | {"class_names": json.dumps(NAMES, ensure_ascii=False)}
    save_file(load_file(FIXTURE / "checkpoint/model.safetensors"), "model.safetensors", metadata)
    blobs = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 50, 3), "uint8"))
    blobs.resize((700, 500), Image.BICUBIC).save("scene.png")


def check_labelme(report):
    mask = infer("scene.png", "--format", "labelme")
    shapes = labelme.LabelFile("output/result/labelme/scene.json").shapes
    found, _ = labelme.utils.shapes_to_label(mask.shape, shapes, {name: i for i, name in enumerate(NAMES)})
    report.at_most(f"labelme, {len(shapes)} shapes: share of pixels that differ", (found != mask).mean(), 1e-3)


def check_coco(report):
    mask = infer("scene.png", "--format", "coco")
    coco = COCO("output/result/coco/annotations.json")
    found, covered = np.zeros_like(mask), np.zeros_like(mask)
    for annotation in coco.loadAnns(coco.getAnnIds()):
        inside = coco.annToMask(annotation)
        assert inside.sum() == annotation["area"]
        found[inside > 0] = NAMES.index(coco.cats[annotation["category_id"]]["name"])
        covered += inside
    report.at_most("pycocotools: pixels that differ or are covered twice", ((found != mask) | (covered > 1)).sum(), 0)


def check_geojson(report, system, place):
    pixels = np.asarray(Image.open("scene.png")).transpose(2, 0, 1)
    with rasterio.open("scene.tif", "w", "GTiff", 700, 500, 3, system, place, "uint8") as file:
        file.update_tags(AREA_OR_POINT="Point" if place.b else "Area")
        file.write(pixels)
    mask = infer("scene.tif", "--format", "geojson", "--save_areas")
    layer, _, geometry, columns = pyogrio.raw.read("output/result/geojson/scene.geojson")
    fields, polygons = dict(zip(layer["fields"], columns, strict=True)), shapely.from_wkb(geometry)
    assert pyproj.CRS(layer["crs"]).equals(system, ignore_axis_order=True)
    assert shapely.is_valid(polygons).all() and shapely.is_ccw(shapely.get_exterior_ring(polygons)).all()
    report.above(f"{system}: holes", shapely.get_num_interior_rings(polygons).sum(), 3)
    ids = [NAMES.index(name) for name in fields["class_name"]]
    found = rasterio.features.rasterize(zip(polygons, ids, strict=True), mask.shape, transform=place)
    report.at_most(f"{system}: pixels that differ in GDAL", (found != mask).sum(), 0)
    to_degrees = pyproj.Transformer.from_crs(system, "EPSG:4326", always_xy=True).transform
    on_earth = shapely.transform(polygons, to_degrees, interleaved=False)
    expected = np.bincount(
        ids, [pyproj.Geod(ellps="WGS84").geometry_area_perimeter(p)[0] for p in on_earth], len(NAMES)
    )
    with open("output/result/areas.csv", newline="") as file:
        in_table = np.array([float(row["square_metres"]) for row in csv.DictReader(file)])
    errors = np.abs([np.bincount(ids, fields["square_metres"], len(NAMES)), in_table] - expected)[:, 1:]
    # UTM's own scale is 0.9996 there.
    report.at_most(f"{system}: ground areas against PROJ's, relative", errors.max() / expected.max(), 1e-3)


def main():
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        prepare()
        check_coco(report)
        for system, place in PLACES.items():
            check_geojson(report, system, place)
        check_labelme(report)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
