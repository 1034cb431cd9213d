import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _core
from ._observer import OnLog, observing
from ._options import Opts, PathLike, filled, job_options


@dataclass(frozen=True)
class Run:
    """What a training run left in its folder."""

    save_dir: Path

    @property
    def best_model(self) -> Path:
        """For Model(). Without evaluations it is the folder itself, which stands for its newest model."""
        best = self.save_dir / "best_model"
        return best if best.exists() else self.save_dir

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """A record for each log line and each evaluation."""
        return [json.loads(line) for line in (self.save_dir / "metrics.jsonl").read_bytes().splitlines()]


def train(
    config: PathLike,
    *,
    save_dir: PathLike = "output",
    iters: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    accumulate_steps: int | None = None,
    use_ema: bool = False,
    teacher: PathLike | None = None,
    unlabeled: PathLike | None = None,
    fold: int | None = None,
    do_eval: bool = False,
    save_interval: int | None = None,
    log_iters: int | None = None,
    keep_checkpoint_max: int | None = None,
    early_stop_intervals: int | None = None,
    use_tensorboard: bool = False,
    resume_model: PathLike | None = None,
    overwrite: bool = False,
    seed: int | None = None,
    opts: Opts = (),
    device: str = "auto",
    precision: str | None = None,
    memory_limit: int | str | None = None,
    threads: int | None = None,
    num_workers: int | None = None,
    spill_dir: PathLike | None = None,
    cache_size: int | None = None,
    deterministic: bool = False,
    plugins: Sequence[PathLike] = (),
    on_log: OnLog | None = None,
    progress: bool | None = None,
) -> Run:
    """Trains as `dyseg train` does, whose flags the arguments are. None is the flag's default.

    `on_log` gets each line of the log. Ctrl-C, or an exception in `on_log`, saves a checkpoint and is then raised.
    """
    job = job_options(
        opts,
        plugins,
        memory_limit,
        config=config,
        device=device,
        precision=precision,
        threads=threads,
        num_workers=num_workers,
        spill_dir=spill_dir,
        cache_size=cache_size,
        deterministic=deterministic,
    )
    options = filled(
        _core.TrainOptions(),
        save_dir=save_dir,
        iters=iters,
        batch_size=batch_size,
        learning_rate=learning_rate,
        accumulate_steps=accumulate_steps,
        use_ema=use_ema,
        teacher=teacher,
        unlabeled=unlabeled,
        fold=fold,
        do_eval=do_eval,
        save_interval=save_interval,
        log_iters=log_iters,
        keep_checkpoint_max=keep_checkpoint_max,
        early_stop_intervals=early_stop_intervals,
        use_tensorboard=use_tensorboard,
        resume_model=resume_model,
        overwrite=overwrite,
        seed=seed,
    )
    with observing(on_log, progress) as observer:
        _core.train(observer, job, options)
    return Run(Path(save_dir).absolute())
