"""Models, losses and foreign code in Python, through jobs and the command."""

import json
import os
import re
import subprocess
import sys
import traceback
from pathlib import Path

import dyseg
import numpy as np
import pytest
from dyseg import layers, ops
from PIL import Image

REPOSITORY = Path(__file__).resolve().parents[2]
EXAMPLE = REPOSITORY / "examples/python_unet"
CONFIG = EXAMPLE / "config.yml"


@pytest.fixture
def opts(scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return {
        "train_dataset.dataset_root": scenes,
        "val_dataset.dataset_root": scenes,
        "train_dataset.transforms.1.crop_size": [64, 64],
        "batch_size": 4,
    }


def command(*words, status=0, **variables):
    """Its log, and its peak of resident MiB."""
    with subprocess.Popen(
        [sys.executable, "-m", "dyseg", *map(str, words)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | variables,
    ) as process:
        log = process.stdout.read().decode()
        _, ending, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(ending) == status, log
    return log, usage.ru_maxrss / 1024


def flags(opts):
    return ["--config", CONFIG, "--device", "cpu", "--opts", *(f"{key}={value}" for key, value in opts.items())]


def test_the_example_learns_resumes_exactly_and_exports(opts):
    assert len((EXAMPLE / "unet.py").read_text().splitlines()) < 60
    run = dyseg.train(CONFIG, iters=60, learning_rate=0.1, save_interval=30, opts=opts, device="cpu")
    dyseg.train(
        CONFIG, iters=60, learning_rate=0.1, resume_model="output/iter_30", save_dir="again", opts=opts, device="cpu"
    )
    assert Path("again/iter_60/model.safetensors").read_bytes() == Path("output/iter_60/model.safetensors").read_bytes()
    model = dyseg.Model(run.best_model, device="cpu")
    assert model.evaluate(CONFIG, opts=opts).accuracy > 0.8
    model.export("unet.onnx")
    assert b"MaxPool" in Path("unet.onnx").read_bytes()


def test_the_command_keeps_its_limit_by_recomputing_and_by_exact_tiles(opts, scenes):
    train = [
        "train",
        *flags(opts | {"train_dataset.transforms.1.crop_size": [256, 256], "batch_size": 8}),
        "--iters",
        2,
    ]
    free, _ = command(*train, "--save_dir", "free")
    limit = int(re.search(r"memory of training: (\d+) MiB", free)[1]) - 30
    tight, peak = command(*train, "--memory_limit", f"{limit}MiB")
    assert "ops again" in tight
    assert peak <= limit
    assert Path("output/iter_2/model.safetensors").read_bytes() == Path("free/iter_2/model.safetensors").read_bytes()

    Image.open(scenes / "images/val_000.png").resize((1501, 1203)).save("large.png")
    infer = ["infer", "large.png", "--plugin", EXAMPLE / "unet.py", "--device", "cpu", "--save_logits"]
    whole, _ = command(*infer, "--save_dir", "whole")
    tiled, peak = command(*infer, "--save_dir", "tiled", "--memory_limit", "220MiB")
    assert "runs whole" in whole
    assert "exact tiles" in tiled
    assert peak <= 220
    np.testing.assert_allclose(np.load("tiled/logits/large.npy"), np.load("whole/logits/large.npy"), atol=1e-5)


def test_the_command_shows_a_traceback_or_names_the_missing_python(opts):
    Path("broken.py").write_text("import dyseg\n\ndyseg.ops.relu(dyseg.full([2], 1)[5])\n")
    assert 'broken.py", line 3' in command("list", "--plugin", "broken.py", status=1)[0]
    assert "DYSEG_PYTHON" in command("list", "--plugin", "broken.py", status=2, DYSEG_PYTHON="/nowhere")[0]
    assert "needs dyseg's package" not in command("list", "TinyUNet", "--plugin", EXAMPLE / "unet.py")[0]


def with_model(opts, forward):
    @dyseg.register
    class Tried(dyseg.SegmentationModel):
        def __init__(self, num_classes: int) -> None:
            self.layer = layers.Conv2d(3, num_classes)

        def forward(self, image):
            return forward(self, image)

    return opts | {"model": {"type": "Tried"}}


@pytest.mark.parametrize(
    ("forward", "error", "text"),
    [
        (lambda self, x: self.layr(x), AttributeError, "layr"),
        (lambda self, x: self.layer(ops.concat([x, x])), dyseg.Error, r"conv2d \(layer\)"),
        (lambda self, x: self.layer(x) * ops.mean(x).item(), dyseg.Error, "must not read values"),
        (lambda self, x: self.layer(x) * (2 if ops.mean(x) > 0 else 1), dyseg.Error, "must not read values"),
        (lambda self, x: self(x), RecursionError, "recursion"),
        (lambda self, x: None, TypeError, "Tried.forward must return"),
        (lambda self, x: self.layer(x)[:, :2], ValueError, r"gave \[2\] channels"),
    ],
)
def test_a_mistake_is_its_own_exception_with_its_traceback(opts, forward, error, text):
    with pytest.raises(error, match=text) as caught:
        dyseg.train(CONFIG, iters=1, opts=with_model(opts, forward), device="cpu")
    names = [frame.name for frame in traceback.extract_tb(caught.value.__traceback__)]
    assert "train" in names
    assert "<lambda>" in names or names[-1] == "maps"


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_in_a_later_step_leaves_a_checkpoint(opts, error):
    steps = []

    def forward(self, image):
        steps.extend([1] * (image.device == "cpu"))
        if len(steps) == 4:
            raise error
        return self.layer(image)

    with pytest.raises(error):
        dyseg.train(CONFIG, iters=9, opts=with_model(opts, forward), device="cpu")
    assert Path("output/iter_3/model.safetensors").exists()


class Cube(dyseg.Function):
    def forward(self, x):
        return x**3

    def backward(self, gradient, x):
        return [3 * x**2 * gradient]


def test_foreign_code_trains_as_the_ops_do_and_is_named_where_it_cannot_go(opts):
    forms = {"foreign": lambda self, x: Cube()(self.layer(x) / 4), "own": lambda self, x: (self.layer(x) / 4) ** 3}
    losses = {}
    for name, forward in forms.items():
        run = dyseg.train(CONFIG, iters=5, log_iters=1, save_dir=name, opts=with_model(opts, forward), device="cpu")
        losses[name] = [record["loss"] for record in run.metrics]
    assert losses["foreign"] == pytest.approx(losses["own"], rel=1e-5)
    image = np.random.default_rng(0).integers(0, 255, (20, 30, 3), "uint8")
    expected = dyseg.Model("own", device="cpu").probabilities(image)
    with_model(opts, forms["foreign"])
    model = dyseg.Model("foreign", device="cpu")
    np.testing.assert_allclose(model.probabilities(image), expected, atol=1e-4)
    with pytest.raises(dyseg.InputError, match="Cube"):
        model.export("foreign.onnx")


def test_foreign_code_that_breaks_its_word_is_refused():
    class Flat(Cube):
        def forward(self, x):
            return x.ravel()

    class Forgetful(Cube):
        def backward(self, gradient, x):
            return gradient

    x = dyseg.tensor(np.ones((2, 3)), requires_grad=True)
    with pytest.raises(ValueError, match=r"Flat.forward gave \(6,\)"):
        Flat()(x)
    with pytest.raises(TypeError, match="a gradient for each input"):
        ops.sum(Forgetful()(x)).backward()


def test_python_and_built_in_parts_mix(opts):
    @dyseg.register
    class OneStage(dyseg.Backbone):
        def __init__(self, in_channels: int, width: int = 4, name: str = "7") -> None:
            assert name == "7"
            self.stage, self.stage_channels = layers.ConvBn(in_channels, width, 3, stride=4), [width]

        def forward(self, image):
            return self.stage(image)

    @dyseg.register
    class OnBackbone(dyseg.SegmentationModel):
        def __init__(self, num_classes: int, backbone: dict) -> None:
            self.backbone = dyseg.build_backbone(backbone)
            self.head = layers.Linear(self.backbone.stage_channels[-1], num_classes)

        def forward(self, image):
            return self.head(self.backbone(image)[-1])

    assert "OneStage" in dyseg.components()["backbone"]
    for index, model in enumerate(
        [
            {"type": "FCN", "backbone": {"type": "OneStage", "width": 6}},
            {"type": "OnBackbone", "backbone": {"type": "ResNet18_vd", "base_channels": 2}},
        ]
    ):
        run = dyseg.train(CONFIG, iters=2, save_dir=str(index), opts=opts | {"model": model}, device="cpu")
        assert dyseg.Model(run.best_model, device="cpu").predict(np.zeros((40, 50, 3), "uint8")).shape == (40, 50)
    with pytest.raises(dyseg.InputError, match="Did you mean 'width'"):
        dyseg.build_backbone({"type": "OneStage"}, widht=2)

    network = dyseg.build_model({"type": "FCN", "backbone": {"type": "OneStage"}}, num_classes=2)
    network.initialize()
    logits = network(dyseg.tensor(np.ones((1, 3, 8, 8))))[0] * 0
    loss = dyseg.build_loss({"type": "CrossEntropyLoss"}, num_classes=2)(
        logits, dyseg.full((1, 8, 8), 1, dtype="int32")
    )
    assert loss.item() == pytest.approx(np.log(2))


def test_import_init_and_check_return_data_and_raise(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    Path("export").mkdir()
    for index in range(10):
        pixels = np.random.default_rng(index).integers(0, 255, (48, 64, 3), "uint8")
        Image.fromarray(pixels).save(f"export/{index}.png")
        shape = {"label": "roof", "shape_type": "polygon", "points": [[5, 5], [40, 5], [40, 30 + index]]}
        notes = {"shapes": [shape], "imagePath": f"{index}.png", "imageHeight": 48, "imageWidth": 64}
        Path(f"export/{index}.json").write_text(json.dumps(notes))
    imported = dyseg.import_annotations("export", "set")
    assert (imported.masks, imported.class_names[1:]) == (10, ["roof"])
    made = dyseg.init(imported.folder, val_percent=30)
    assert (made.config, made.train, made.val) == (tmp_path / "set/config.yml", 7, 3)
    report = dyseg.check(made.config, opts={"batch_size": 2}, device="cpu")
    assert (report["faults"], report["train_dataset"]["class_images"]) == ([], [7, 7])
    Path("set/labels/3.png").write_bytes(b"")
    with pytest.raises(dyseg.InputError, match=r"3\.png"):
        dyseg.check(made.config, opts={"batch_size": 2}, device="cpu")
    with pytest.raises(dyseg.InputError, match="no such"):
        dyseg.import_annotations("nowhere", "set")


def test_the_manual_runs(opts, scenes):
    """Each Python block of the page, in order, as one program."""
    page = (REPOSITORY / "docs/models_in_python.md").read_text()
    Path("datasets").mkdir()
    Path("datasets/demo").symlink_to(scenes)
    Path("configs").symlink_to(REPOSITORY / "configs")
    Path("walk.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)))
    subprocess.run([sys.executable, "walk.py"], check=True)
    assert Path("gated.onnx").exists()
