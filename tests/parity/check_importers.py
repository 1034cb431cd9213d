"""Compares the masks that dyseg imports with each tool's own: check_importers.py PROGRAM labelme|coco|yolo|cvat..."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from report import Report

IMAGES = 300
random = np.random.default_rng(0)


def polygon(size):
    """It may cross itself and leave the image. Whole and half coordinates are where rounding rules differ."""
    points = random.uniform(-0.2, 1.2, (random.integers(3, 12), 2)) * size
    return [points, points.round(), (2 * points).round() / 2][random.integers(3)]


def sliver(size):
    """A crack or a wire, at most two pixels wide."""
    spine = random.uniform(0, 1, (random.integers(2, 5), 2)) * size
    return np.concatenate([spine, spine[::-1] + random.uniform(-2, 2, 2)])


def speck(size):
    return random.uniform(0, 1, 2) * size + random.uniform(-3, 3, (random.integers(3, 6), 2))


def corners(count):
    return lambda size: random.uniform(-0.1, 1.1, (count, 2)) * size


OUTLINES = {"polygon": polygon, "sliver": sliver, "speck": speck}


def scenes(folder, makers):
    """Each image's number and size, and a few shapes, whose class is their kind."""
    folder.mkdir(exist_ok=True)
    for i in range(IMAGES):
        size = random.integers(8, 160, 2).tolist()
        Image.new("RGB", size).save(folder / f"{i}.png")
        yield i, size, [(kind, makers[kind](size)) for kind in random.choice(list(makers), 3).tolist()]


def from_labelme(root):
    import labelme

    makers = OUTLINES | {"rectangle": corners(2), "line": corners(2), "linestrip": corners(4), "point": corners(1)}
    makers["circle"] = lambda size: speck(size)[:2] if random.random() < 0.5 else corners(2)(size)
    ids = {name: i for i, name in enumerate(["_background_", *makers])}
    expected = []
    for i, size, drawn in scenes(root, makers):
        shapes = [
            {"label": kind, "shape_type": "polygon" if kind in OUTLINES else kind, "points": points.tolist()}
            for kind, points in drawn
        ]
        (root / f"{i}.json").write_text(json.dumps({"imagePath": f"{i}.png", "shapes": shapes}))
        expected.append(labelme.utils.shapes_to_label(size[::-1], shapes, ids)[0])
    return list(ids), expected


def from_coco(root):
    from pycocotools import mask as coco_mask

    names = ["_background_", *OUTLINES]
    export = {"images": [], "annotations": [], "categories": [{"id": names.index(k), "name": k} for k in OUTLINES]}
    expected = []
    for i, (width, height), drawn in scenes(root, OUTLINES):
        export["images"].append({"id": i, "file_name": f"{i}.png", "width": width, "height": height})
        expected.append(np.zeros((height, width), "uint8"))
        for kind, points in drawn:
            runs = coco_mask.frPyObjects([points.ravel().tolist()], height, width)[0]
            expected[i][coco_mask.decode(runs) > 0] = names.index(kind)
            shape = [points.ravel().tolist()] if i % 4 else {"size": runs["size"], "counts": runs["counts"].decode()}
            export["annotations"].append({"image_id": i, "category_id": names.index(kind), "segmentation": shape})
    (root / "coco.json").write_text(json.dumps(export))
    return names, expected


def from_yolo(root):
    from ultralytics.data.utils import polygons2masks_overlap

    (root / "data.yaml").write_text(f"names: {list(OUTLINES)}")
    (root / "labels").mkdir()
    expected = []
    for i, size, drawn in scenes(root / "images", OUTLINES):
        rows = [[list(OUTLINES).index(kind), *(points / size).clip(0, 1).round(6).ravel()] for kind, points in drawn]
        (root / f"labels/{i}.txt").write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
        outlines = [np.array(row[1:], "float32").reshape(-1, 2) * np.array(size, "float32") for row in rows]
        numbers, order = polygons2masks_overlap(size[::-1], outlines)
        expected.append(np.array([0, *(rows[k][0] + 1 for k in order)])[numbers])
    return ["_background_", *OUTLINES], expected


def from_cvat(root):
    import datumaro
    from datumaro.components.annotation import RotatedBbox

    makers = OUTLINES | {"box": corners(2), "turned": corners(2)}
    names = ["_background_", *makers]
    lines = ["<annotations><version>1.1</version><meta><task><mode>annotation</mode><labels>"]
    lines += [f"<label><name>{name}</name></label>" for name in makers] + ["</labels></task></meta>"]
    for i, (width, height), drawn in scenes(root / "images", makers):
        lines.append(f'<image id="{i}" name="{i}.png" width="{width}" height="{height}">')
        for kind, points in drawn:
            common = f'label="{kind}" occluded="0" z_order="{random.integers(3)}"'
            (left, top), (right, bottom) = points.min(0).round(2), points.max(0).round(2)
            turn = f'rotation="{random.uniform(0, 360):.2f}"' * (kind == "turned")
            text = ";".join(f"{x:.2f},{y:.2f}" for x, y in points)
            lines.append(
                f'<polygon {common} points="{text}"/>'
                if kind in OUTLINES
                else f'<box {common} xtl="{left}" ytl="{top}" xbr="{right}" ybr="{bottom}" {turn}/>'
            )
        lines.append("</image>")
    (root / "annotations.xml").write_text("\n".join([*lines, "</annotations>"]))

    dataset = datumaro.Dataset.import_from(str(root / "annotations.xml"), "cvat")
    for item in dataset:
        item.annotations[:] = [
            datumaro.Polygon(np.ravel(shape.as_polygon()), label=shape.label, z_order=shape.z_order)
            if isinstance(shape, RotatedBbox)
            else shape
            for shape in item.annotations
        ]
    labels = dataset.categories()[datumaro.AnnotationType.label]
    expected = [None] * IMAGES
    for item in dataset.transform("boxes_to_masks").transform("polygons_to_masks"):
        ids = [names.index(labels[mask.label].name) for mask in item.annotations]
        masks = datumaro.CompiledMask.from_instance_masks(item.annotations, instance_labels=ids)
        expected[int(item.id)] = masks.class_mask
    return names, expected


def main():
    report = Report()
    for tool in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as source, tempfile.TemporaryDirectory() as output:
            names, masks = globals()[f"from_{tool}"](Path(source))
            subprocess.run([sys.argv[1], "import", source, output], check=True, capture_output=True)
            ids = np.array([names.index(name) for name in Path(output, "class_names.txt").read_text().split()])
            found = np.concatenate([ids[np.ravel(Image.open(f"{output}/labels/{i}.png"))] for i in range(IMAGES)])
        expected = np.concatenate([mask.ravel() for mask in masks])
        for i, name in enumerate(names):
            ours, theirs = found == i, expected == i
            report.above(f"{tool}, {name}: pixels", theirs.sum(), 300)
            share = (ours != theirs).sum() / theirs.sum()
            report.at_most(f"{tool}, {name}: share that differs", share, 0 if tool == "coco" else 0.01)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
