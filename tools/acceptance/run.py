"""The long checks: run.py PROGRAM CAMVID [CHECK...]. Each function below is one."""

import itertools
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import inputs
from harness import REFERENCE, SMALL, Harness, Run

THIN = "model.backbone.base_channels={} model.pp_out_channels=16"
PYTORCH_STEP_MIB = 4100
RESNET = {"type": "ResNet18_vd", "output_stride": 16}
HRNET = {"type": "HRNet_W18_Small_V1"}
# By config: a light form of its model, and its loss.coef.
MODELS = {
    "pp_liteseg_stdc1": ({"type": "PPLiteSeg", "backbone": {"type": "STDC1"}}, "[1,1,1]"),
    "fcn_hrnet_w18": ({"type": "FCN", "backbone": HRNET}, "[1]"),
    "ocrnet_hrnet_w18": (
        {"type": "OCRNet", "backbone": HRNET, "ocr_mid_channels": 128, "ocr_key_channels": 64},
        "[1,0.4]",
    ),
    "unet": ({"type": "UNet", "base_channels": 16}, "[1]"),
    "deeplabv3p_resnet50_vd": ({"type": "DeepLabV3P", "backbone": RESNET}, "[1]"),
    "deeplabv3_resnet50_vd": ({"type": "DeepLabV3", "backbone": RESNET}, "[1]"),
}
LOCAL_MPIRUN = (
    "env OMPI_MCA_oob_tcp_if_include=lo mpirun --allow-run-as-root --oversubscribe --bind-to none --mca btl self,vader"
)


def reference(h: Harness) -> None:
    """The reference job trains, with and without a limit, and its model evaluates and infers."""
    train = ("train", "--config", REFERENCE, "--iters", 4, "--log_iters", 1, "--save_dir")
    h.expect_memory("reference step", h.run(*train, "free"), int(0.7 * PYTORCH_STEP_MIB))
    h.expect_memory("reference step under 2 GiB", h.run(*train, "tight", "--memory_limit", "2GiB"), 2048)
    free, tight = (statistics.median(r["batch_cost"] for r in h.records(name, "train")) for name in ("free", "tight"))
    h.expect(f"its time under the limit, over {free:.1f} s", tight / free, most=1.5)
    weights = {(h.scratch / name / "iter_4/model.safetensors").read_bytes() for name in ("free", "tight")}
    h.expect("distinct models", len(weights), 1, 1)
    h.expect_memory("CamVid's eval.txt", h.run("eval", "--config", REFERENCE, "--model_path", "free"), 1024)
    h.run("infer", next((h.camvid / "images").iterdir()), "--model_path", "free")


def adversarial(h: Harness) -> None:
    config = REFERENCE.with_name("pspnet_resnet50_vd_adversarial.yml")
    job = ("--config", config, "--iters", 3, "--memory_limit", "2560MiB", "--save_dir", "adversarial")
    h.expect_memory("the adversarial reference job", h.run("train", *job, opts="semi_supervised.semi_start=0"), 2560)


def overfit(h: Harness) -> None:
    window = (176, 150, 304, 278)
    crops = [(a.crop(window), b.crop(window)) for a, b in itertools.islice(inputs.pairs(h.camvid), 0, None, 100)]
    data = inputs.write_set(h.scratch / "crops", "train", crops)
    unchanged = 'train_dataset.transforms=[{"type":"Normalize"}] val_dataset.val_path=train.txt'
    unchanged += " val_dataset.accept=shared_images"
    flags = ("--batch_size", 4, "--iters", 60, "--do_eval", "--save_dir", "overfit")
    h.run("train", "--config", REFERENCE, *flags, data=data, opts=unchanged)
    h.expect("pixel accuracy on four crops", h.records("overfit", "eval")[-1]["acc"], 0.95, 1)


def camvid(h: Harness) -> None:
    run = h.run("train", "--config", SMALL, "--do_eval", "--save_dir", "small")
    h.expect_memory("camvid_small", run, 1024)
    h.expect("its mIoU", 100 * h.records("small", "eval")[-1]["miou"], 36, 100)
    h.run("infer", h.camvid / "eval.txt", "--model_path", "small", "--save_dir", Path("output/acceptance").resolve())


def bf16(h: Harness) -> None:
    """Its memory on the reference job, and its scores and masks beside float32's."""
    train = ("train", "--config", REFERENCE, "--iters", 3, "--overwrite", "--save_dir", "rounded", "--precision")
    rounded = h.run(*train, "bf16")
    if "Precision: bf16" not in rounded.log:
        print("skipped: this processor gains nothing by bf16")
        return
    exact_mib = h.run(*train, "fp32").peak_mib
    h.expect_memory(f"reference step in bf16, beside {exact_mib} MiB", rounded, int(0.75 * exact_mib))
    h.expect_memory("the same under 1.5 GiB", h.run(*train, "bf16", "--memory_limit", "1536MiB"), 1536)
    scores: dict[str, list[float]] = {"fp32": [], "bf16": []}
    for seed, precision in itertools.product(range(3), scores):
        name = f"{precision}_{seed}"
        h.run("train", "--config", SMALL, "--do_eval", "--seed", seed, "--precision", precision, "--save_dir", name)
        scores[precision].append(round(100 * h.records(name, "eval")[-1]["miou"], 1))
    h.expect(
        f"the mean mIoU in bf16 less that in fp32, of {scores}",
        statistics.fmean(scores["bf16"]) - statistics.fmean(scores["fp32"]),
        -2,
        2,
    )
    masks = []
    for precision in scores:
        h.run(
            "infer", h.camvid / "eval.txt", "--model_path", "fp32_0", "--precision", precision, "--save_dir", precision
        )
        masks.append(sorted((h.scratch / precision / "pseudo_color_prediction").rglob("*.png")))
    h.expect(
        f"equal pixels in {len(masks[0])} masks", statistics.fmean(map(inputs.share_of_equal_pixels, *masks)), 0.995, 1
    )


def large_image(h: Harness) -> None:
    """One of 36 megapixels: in exact tiles at the end of a training run, then in sliding windows."""
    some = list(itertools.islice(inputs.pairs(h.camvid), 2))
    data = inputs.write_set(h.scratch / "large", "train", some)
    inputs.write_set(data, "eval", [inputs.resized(some[0], (7360, 4912))])
    job = ("--config", REFERENCE, "--memory_limit", "2GiB")
    run = h.run("train", *job, "--iters", 1, "--do_eval", "--save_dir", "large_run", data=data)
    h.expect_memory("training, then exact tiles", run, 2048)
    h.expect("evaluations", len(h.records("large_run", "eval")), 1, 1)
    window = ("--is_slide", "--crop_size", 1024, 1024, "--stride", 1000, 1000)
    h.expect_memory("sliding windows", h.run("eval", *job, "--model_path", "large_run", *window, data=data), 2048)


def large_image_by_model(h: Harness) -> None:
    """Each of the other models evaluates one of 36 megapixels."""
    some = list(itertools.islice(inputs.pairs(h.camvid), 2))
    data = inputs.write_set(h.scratch / "large", "train", some)
    inputs.write_set(data, "eval", [inputs.resized(some[0], (7360, 4912))])
    for name in MODELS:
        job = ("--config", REFERENCE.with_name(f"{name}.yml"), "--memory_limit", "2GiB")
        h.run(
            "train", *job, "--iters", 1, "--save_dir", name, data=data, opts="train_dataset.transforms.1.crop_size=64"
        )
        run = h.run("eval", *job, "--model_path", name, data=data)
        h.expect(f"{name}, planned {run.planned_mib} MiB, in {run.seconds:.0f} s: peak MiB", run.peak_mib, most=2048)
        h.expect(f"{name}: images in exact tiles", run.log.count("runs in exact tiles"), 1, 1)


def demo_by_model(h: Harness) -> None:
    """Each of the other models learns the demo set from random weights, by the demo's recipe cut short."""
    data = h.scratch / "datasets/demo"
    subprocess.run([h.program, "demo", data], check=True, capture_output=True)
    for name, (model, coefficients) in MODELS.items():
        flags = ("--config", REFERENCE.with_name("demo.yml"), "--iters", 300, "--do_eval", "--save_dir", f"demo_{name}")
        run = h.run(
            "train",
            *flags,
            data=data,
            opts=f"model={json.dumps(model, separators=(',', ':'))} loss.coef={coefficients}",
        )
        h.expect(f"{name}, in {run.seconds:.0f} s: mIoU", 100 * h.records(f"demo_{name}", "eval")[-1]["miou"], 70, 100)


def huge_image(h: Harness) -> None:
    h.run("train", "--config", SMALL, "--iters", 100, "--save_dir", "thin", opts=THIN.format(16))
    costs = []
    for side in (2000, 6325, 20000):
        inputs.write_tiled_tiff(h.scratch / "huge.tif", h.camvid, side)
        run = h.run("infer", "huge.tif", "--model_path", "thin", "--memory_limit", "1GiB")
        costs.append(1e9 * run.seconds / side**2)
        h.expect_memory(f"{side} pixels a side, at {costs[-1]:.0f} ns each", run, 1024)
    h.expect("the highest time for a pixel over the lowest", max(costs) / min(costs), most=1.5)


def long_run(h: Harness) -> None:
    some = list(itertools.islice(inputs.pairs(h.camvid), 0, None, 40))
    data = inputs.write_set(h.scratch / "mixed", "train", [inputs.resized(pair, (96, 72)) for pair in some])
    inputs.write_set(data, "eval", [inputs.resized(pair, (97 + 53 * i, 400 - 37 * i)) for i, pair in enumerate(some)])
    flags = ("--iters", 10000, "--batch_size", 2, "--save_interval", 100, "--log_iters", 100, "--do_eval")
    tiny = THIN.format(4) + " train_dataset.transforms.1.crop_size=48"
    h.run("train", "--config", SMALL, *flags, "--save_dir", "long", data=data, opts=tiny)
    resident = [record["resident_bytes"] for record in h.records("long", "train") if record["iter"] >= 1000]
    h.expect("evaluations", len(h.records("long", "eval")), 100, 100)
    h.expect(
        f"resident memory at most, over step 1,000's {resident[0] >> 20} MiB", max(resident) / resident[0], most=1.02
    )


def many_files(h: Harness) -> None:
    folders = [inputs.link_many(h.scratch / f"pairs{count}", h.camvid, count) for count in (1000, 10000)]
    few, many = (h.run("check", "--config", SMALL, data=folder, opts="val_dataset=null") for folder in folders)
    h.expect(
        f"check: {many.seconds:.1f} s for 10,000 pairs, over 1,000's {few.seconds:.1f} s",
        many.seconds / few.seconds,
        most=12,
    )
    h.expect(f"its peak MiB, less 1,000's {few.peak_mib}", many.peak_mib - few.peak_mib, -16, 16)


def scene(h: Harness) -> None:
    """A step on crops of one huge TIFF, and on a list of a million lines, beside one on a few files of 512 x 512."""
    some = [inputs.resized(pair, (512, 512)) for pair in itertools.islice(inputs.pairs(h.camvid), 8)]
    data = inputs.write_set(h.scratch / "steps", "train", some)
    (data / "million.txt").write_text((data / "train.txt").read_text() * 125_000)
    inputs.write_tiled_tiff(data / "scene.tif", h.camvid, 20000)
    inputs.write_tiled_tiff(data / "scene_label.tif", h.camvid, 20000, of_labels=True)
    (data / "scene.txt").write_text("scene.tif scene_label.tif")

    def step(name: str, more: str = "") -> tuple[float, Run]:
        flags = ("--iters", 60, "--log_iters", 1, "--num_workers", 0, "--save_dir", name)
        opts = f"{THIN.format(16)} val_dataset=null train_dataset.train_path={name}.txt {more}"
        run = h.run("train", "--config", SMALL, *flags, data=data, opts=opts)
        return statistics.fmean(record["batch_cost"] for record in h.records(name, "train")[5:]), run

    small = step("train")[0]
    seconds, run = step("scene", "train_dataset.sampling=by_area")
    h.expect(f"a step on the scene, over {small:.3f} s", seconds / small, most=1.5)
    h.expect("its peak MiB, against the plan", run.peak_mib, most=run.planned_mib)
    h.expect("a step on a million lines, over the same", step("million")[0] / small, most=1.1)


def many_slices(h: Harness) -> None:
    """Ten times the slices or frames."""
    h.run("train", "--config", SMALL, "--iters", 1, "--save_dir", "slices", opts=THIN.format(8))
    for ending in ("tif", "nii.gz", "mp4"):
        runs = []
        for count in (100, 1000):
            inputs.write_sequence(h.scratch / f"sequence.{ending}", h.camvid, count)
            runs.append(h.run("infer", f"sequence.{ending}", "--model_path", "slices", "--save_areas"))
        few, many = runs
        h.expect(f"{ending}: {many.seconds:.1f} s, over {few.seconds:.1f} s", many.seconds / few.seconds, most=12)
        h.expect(f"its peak MiB, less {few.peak_mib}", many.peak_mib - few.peak_mib, -8, 8)


def many_annotations(h: Harness) -> None:
    exports = [inputs.write_coco(h.scratch / f"coco{count}", h.camvid, count) for count in (300, 3000)]
    few, many = (h.run("import", export, export.with_name("set")) for export in exports)
    h.expect(
        f"import: {many.seconds:.1f} s for 3,000 images, over 300's {few.seconds:.1f} s",
        many.seconds / few.seconds,
        most=12,
    )
    parsed_mib = 10 * exports[1].stat().st_size / 2**20
    h.expect(
        f"its peak MiB, less 300's {few.peak_mib}",
        many.peak_mib - few.peak_mib,
        -16,
        parsed_mib,
    )


def ranks(h: Harness) -> None:
    def images_per_second(count: int) -> float:
        launcher = f"{LOCAL_MPIRUN} -n {count}"
        flags = ("--iters", 8, "--log_iters", 1, "--threads", 1, "--num_workers", 0, "--overwrite")
        h.run("train", "--config", SMALL, *flags, "--save_dir", "ranks", launcher=launcher)
        return 4 * count / statistics.fmean(record["batch_cost"] for record in h.records("ranks", "train")[2:])

    # Many short turns, because a shared machine's speed drifts by more than the margin.
    ones, twos = zip(*((images_per_second(1), images_per_second(2)) for _ in range(30)), strict=True)
    one, two = statistics.harmonic_mean(ones), statistics.harmonic_mean(twos)
    error = statistics.stdev(b / a for a, b in zip(ones, twos, strict=True)) / len(ones) ** 0.5
    h.expect(f"two ranks' images/s over one's {one:.1f}, with a standard error of {error:.2f}", two / one, 1.7)


def main(program: str, data: str, *chosen: str) -> int:
    every = (
        reference,
        adversarial,
        overfit,
        camvid,
        bf16,
        large_image,
        huge_image,
        long_run,
        many_files,
        ranks,
        scene,
        many_slices,
    )
    checks = {check.__name__: check for check in (*every, many_annotations, large_image_by_model, demo_by_model)}
    if unknown := set(chosen) - set(checks):
        sys.exit(f"there is no check {', '.join(unknown)}; choose from {', '.join(checks)}")
    with tempfile.TemporaryDirectory() as scratch:
        harness = Harness(Path(program).resolve(), Path(data).resolve(), Path(scratch))
        for name in chosen or checks:
            checks[name](harness)
    return 1 if harness.failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
