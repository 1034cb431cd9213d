"""From annotations to a checked config. The arguments are the commands' flags, and a fault is an InputError."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from . import _core
from ._observer import OnLog, observing
from ._options import Opts, PathLike, filled, job_options


@dataclass(frozen=True)
class Imported:
    folder: Path
    masks: int
    class_names: list[str]


@dataclass(frozen=True)
class Dataset:
    """The config that init() wrote, and how many images each of its lists has."""

    config: Path
    train: int
    val: int
    test: int
    unlabeled: int
    minutes: float
    """That training will take on this machine."""


def import_annotations(
    source: PathLike,
    output: PathLike,
    *,
    images: PathLike | None = None,
    smallest_on_top: bool = False,
    encoding: str | None = None,
    on_log: OnLog | None = None,
) -> Imported:
    """Turns a labelling tool's export into masks, as `dyseg import` does."""
    options = filled(
        _core.ImportOptions(),
        source=source,
        output=output,
        images=images,
        smallest_on_top=smallest_on_top,
        encoding=encoding,
    )
    with observing(on_log) as observer:
        return Imported(Path(output).absolute(), *_core.import_annotations(observer, job_options(), options))


def init(
    folder: PathLike,
    *,
    preset: Literal["fast", "accurate"] | None = None,
    images: PathLike | None = None,
    masks: PathLike | None = None,
    val_percent: int | None = None,
    seed: int | None = None,
    threshold: float | None = None,
    minutes: float | None = None,
    folds: int | None = None,
    label_field: str | None = None,
    device: str = "auto",
    threads: int | None = None,
    encoding: str | None = None,
    on_log: OnLog | None = None,
) -> Dataset:
    """Pairs images with masks, splits them and writes a config, as `dyseg init` does."""
    options = filled(
        _core.InitOptions(),
        folder=folder,
        preset=preset,
        images=images,
        masks=masks,
        val_percent=val_percent,
        seed=seed,
        threshold=threshold,
        minutes=minutes,
        folds=folds,
        label_field=label_field,
        device=device,
        threads=threads,
        encoding=encoding,
    )
    with observing(on_log) as observer:
        found = _core.init(observer, job_options(), options)
    return Dataset(found[0].absolute(), *found[1:])


def check(
    config: PathLike,
    *,
    save_dir: PathLike = "output/check",
    opts: Opts = (),
    device: str = "auto",
    memory_limit: int | str | None = None,
    plugins: Sequence[PathLike] = (),
    on_log: OnLog | None = None,
    progress: bool | None = None,
) -> dict[str, Any]:
    """Decodes a config's data, as `dyseg check` does. Gives what its --json writes."""
    job = job_options(opts, plugins, memory_limit, config=config, device=device)
    with observing(on_log, progress) as observer:
        report: dict[str, Any] = json.loads(_core.check(observer, job, save_dir))
    return report
