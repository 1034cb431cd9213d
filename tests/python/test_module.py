"""The Python module, against the program beside it. They also pass on an installed wheel."""

import json
import logging
import signal
import subprocess
import sys
import threading
from pathlib import Path

import dyseg
import numpy as np
import pytest
from PIL import Image

REPOSITORY = Path(__file__).resolve().parents[2]
FIXTURE = REPOSITORY / "tests/fixtures/format_1"
CONFIG = REPOSITORY / "configs/demo.yml"
THIN = {"model.backbone.base_channels": 4, "model.pp_out_channels": 8, "train_dataset.transforms.1.crop_size": [64, 64]}


def program(*words):
    subprocess.run([sys.executable, "-m", "dyseg", *map(str, words)], check=True, stdout=subprocess.DEVNULL)


@pytest.fixture
def opts(scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return THIN | {"train_dataset.dataset_root": scenes, "val_dataset.dataset_root": scenes}


@pytest.fixture(scope="session")
def model():
    return dyseg.Model(FIXTURE / "checkpoint", device="cpu")


@pytest.fixture
def rgb():
    return np.asarray(Image.open(FIXTURE / "image.png").convert("RGB"))


def test_from_training_to_an_export(opts, caplog):
    lines = []
    with caplog.at_level(logging.INFO, "dyseg"):
        run = dyseg.train(CONFIG, iters=4, do_eval=True, opts=opts, on_log=lines.append)
    assert lines == caplog.messages
    assert any("iter: 4/4" in line for line in lines)
    assert run.best_model == Path("output/best_model").absolute()
    trained = dyseg.Model(run.best_model)
    scores = trained.evaluate(CONFIG, opts=opts)
    assert scores.miou == run.metrics[-1]["miou"]
    assert scores.class_names == trained.class_names
    trained.export("python.onnx", input_shape=(1, 3, 40, 56), output_op="argmax")
    program("export", "--output", "program.onnx", "--input_shape", 1, 3, 40, 56, "--output_op", "argmax")
    assert Path("python.onnx").read_bytes() == Path("program.onnx").read_bytes()


def test_predict_gives_the_programs_results(model, rgb, tmp_path):
    common = (
        "infer",
        FIXTURE / "image.png",
        "--model_path",
        FIXTURE / "checkpoint",
        "--device",
        "cpu",
        "--save_dir",
        tmp_path,
    )
    program(*common)
    mask = np.asarray(Image.open(tmp_path / "pseudo_color_prediction/image.png"))
    program(*common, "--save_probabilities")
    assert len(np.unique(mask)) > 2
    for image in (rgb, FIXTURE / "image.png", str(FIXTURE / "image.png"), Image.fromarray(rgb)):
        assert np.array_equal(model.predict(image), mask)
        assert np.array_equal(model.probabilities(image), np.load(tmp_path / "probabilities/image.npy"))
    assert not np.array_equal(model.predict(rgb[..., ::-1]), mask)


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2", "i2", "i8", "f2", "f4", "f8"])
def test_any_depth_and_any_strides(model, rgb, dtype):
    values = (rgb.astype(int) * (257 if dtype.endswith("u2") else 1)).astype(dtype)
    planar = np.ascontiguousarray(values.transpose(2, 0, 1)).transpose(1, 2, 0)
    assert np.array_equal(model.predict(planar[::-2, 3:]), model.predict(rgb[::-2, 3:].copy()))


def test_pixels_without_data_get_no_class(model, rgb):
    image = rgb.astype("float32")
    image[:5] = np.nan
    assert np.array_equal(model.predict(image) == 255, np.isnan(image[..., 0]))
    assert np.array_equal(np.isnan(model.probabilities(image)[1]), np.isnan(image[..., 0]))


def test_bad_input_is_named(model, rgb, opts):
    for call, message in [
        (lambda: model.predict(rgb.transpose(2, 0, 1)), "channels, but the model takes 3"),
        (lambda: model.predict(rgb[None]), r"found uint8 in \[1, "),
        (lambda: model.predict(rgb[:0]), "empty"),
        (lambda: model.predict(Image.fromarray(rgb).convert("P")), "convert"),
        (lambda: model.predict("gone\udce9.png"), r"gone\\xe9.png.*No such file"),
        (lambda: dyseg.Model("nowhere"), "nowhere"),
        (lambda: dyseg.train(CONFIG, opts=opts | {"model.type": "PSPNat"}), "PSPNet"),
        (lambda: dyseg.train(CONFIG, opts=opts, iters="many"), "iters cannot be 'many'"),
        (lambda: dyseg.train(CONFIG, opts=opts, log_iters=0), "at least 1"),
        (lambda: dyseg.train(CONFIG, opts=opts, memory_limit="lots"), "such as 2GiB"),
        (lambda: model.predict(rgb / 255), "Multiply them by 255"),
    ]:
        with pytest.raises(dyseg.InputError, match=message):
            call()


def test_ctrl_c_saves_a_checkpoint(opts):
    script = (
        f"import dyseg; dyseg.train({str(CONFIG)!r}, iters=10**6, opts={json.dumps(opts, default=str)}, on_log=print)"
    )
    with subprocess.Popen(
        [sys.executable, "-uc", script],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert any("[TRAIN]" in line for line in process.stdout)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    assert errors.endswith("KeyboardInterrupt\n")
    (saved,) = Path("output").glob("iter_*")
    done = int(saved.name.removeprefix("iter_"))
    assert dyseg.train(CONFIG, iters=done + 1, opts=opts, resume_model="auto").metrics[-1]["iter"] == done + 1


def test_a_callbacks_exception_stops_training_and_loses_nothing(opts):
    def fail(line):
        if "[TRAIN]" in line:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        dyseg.train(CONFIG, iters=10**6, opts=opts, on_log=fail)
    assert list(Path("output").glob("iter_*/model.safetensors"))


def test_other_threads_run_during_a_call(model, rgb):
    large, turns, done = np.tile(rgb, (20, 20, 1)), 0, threading.Event()

    def count():
        nonlocal turns
        while not done.wait(0.001):
            turns += 1

    sys.setswitchinterval(100)  # So that only a release lets the other thread go on.
    try:
        threading.Thread(target=count).start()
        model.predict(large)
    finally:
        done.set()
        sys.setswitchinterval(0.005)
    assert turns > 10


def test_progress_shows_only_where_it_is_watched(opts, capsys, monkeypatch):
    monkeypatch.setattr("dyseg._observer._SECONDS_BETWEEN_BARS", 0)
    dyseg.train(CONFIG, iters=3, opts=opts)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    dyseg.train(CONFIG, iters=3, opts=opts, overwrite=True)
    assert "\rtrain [##########--------------------] 1/3" in capsys.readouterr().err
