"""Stacks, volumes and their scores."""

import csv
from pathlib import Path

import dyseg
import numpy as np
import pytest
from PIL import Image, ImageSequence


def save_stack(path, slices):
    path.parent.mkdir(parents=True, exist_ok=True)
    first, *rest = map(Image.fromarray, slices)
    first.save(path, save_all=True, append_images=rest)


def test_a_stack_from_init_to_its_objects(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = np.zeros((12, 20, 24), "uint8")
    labels[:, 4:12, 6:16] = 1
    images = 100 * labels + np.random.default_rng(0).integers(0, 60, labels.shape, "uint8")
    save_stack(Path("set/images/a.tif"), images)
    save_stack(Path("set/masks/a.tif"), labels)
    data = dyseg.init("set", minutes=0.3)
    assert data.minutes == pytest.approx(0.3, abs=0.02)
    thin = {"model.base_channels": 4}
    model = dyseg.Model(dyseg.train(data.config, iters=100, batch_size=4, opts=thin).best_model)
    scores = model.evaluate(data.config, opts=thin, shape_scores=True, csv="scores.csv")
    assert scores.by_image["class_dice_by_image"][1] > 0.8
    assert "hd95" in Path("scores.csv").read_text()

    folder = model.infer("set/images/a.tif", save_objects=True)
    with Image.open(folder / "pseudo_color_prediction/a.tif") as result:
        masks = np.stack([np.asarray(page) for page in ImageSequence.Iterator(result)])
    assert np.array_equal(model.predict_stack(images), masks)
    assert np.array_equal(model.predict("set/images/a.tif#slice=3"), masks[3])
    with (folder / "objects/a.csv").open() as table:
        assert sum(int(row["pixels"]) for row in csv.DictReader(table)) == masks.sum()
    with pytest.raises(dyseg.InputError, match="12 slices"):
        model.predict("set/images/a.tif")
