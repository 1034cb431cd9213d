"""Times two builds of dyseg on every shipped model, in alternating turns, so that the machine's drift hits both."""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

CONFIGS = Path(__file__).resolve().parents[2] / "configs"
MODELS = [
    *("pspnet_resnet50_vd", "deeplabv3_resnet50_vd", "deeplabv3p_resnet50_vd", "unet", "fcn_hrnet_w18"),
    *("ocrnet_hrnet_w18", "pp_liteseg_stdc1", "segformer_b0", "camvid_dinov2"),
]


def seconds(program: Path, model: str, work: str, side: int, folder: Path) -> list[float]:
    changes = ["train_dataset.dataset_root=scenes", "val_dataset=null", f"train_dataset.transforms.1.crop_size={side}"]
    job = ["--config", str(CONFIGS / f"{model}.yml"), "--device", "cpu", "--opts", "batch_size=2", *changes]
    command = [str(program), "bench", "--work", work, "--repeats", "2" if work == "train" else "6", *job]
    subprocess.run([*command, "--json", "times.json"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    times: list[float] = json.loads((folder / "times.json").read_text())["seconds"]
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, nargs=2, help="the earlier and the later")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--side", type=int, default=256, help="of the crops")
    parser.add_argument("--turns", type=int, default=4)
    arguments = parser.parse_args()
    programs = [program.resolve() for program in arguments.programs]
    print(f"{'median seconds':32} {'earlier':>8} {'later':>8} {'ratio':>6}")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([programs[0], "demo", "scenes"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        for model in arguments.models:
            for work in ("train", "infer"):
                times: tuple[list[float], list[float]] = ([], [])
                for turn in range(arguments.turns):
                    for which in (turn % 2, 1 - turn % 2):
                        times[which].extend(seconds(programs[which], model, work, arguments.side, Path(folder)))
                earlier, later = map(statistics.median, times)
                print(f"{model:26} {work} {earlier:8.4f} {later:8.4f} {later / earlier:6.3f}", flush=True)


if __name__ == "__main__":
    main()
