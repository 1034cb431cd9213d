import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._observer import OnLog, observing
from ._options import Opts, PathLike, filled, job_options


@dataclass(frozen=True)
class Scores:
    miou: float
    accuracy: float
    kappa: float
    dice: float
    class_names: list[str]
    class_iou: list[float]
    """NaN for a class that is neither labelled nor predicted."""
    auc_roc: float | None
    of_task: dict[str, float]
    """Scores that a plugin's task has of its own."""
    by_image: dict[str, list[float]]
    """For each class, the means over the images or volumes, by the keys of `dyseg eval --json`."""


class Model:
    """A trained model: a model file, its folder, or a run's folder. The other arguments are `dyseg infer`'s flags."""

    def __init__(
        self,
        path: PathLike,
        *,
        device: str = "auto",
        precision: str | None = None,
        memory_limit: int | str | None = None,
        plugins: Sequence[PathLike] = (),
    ) -> None:
        self._settings: dict[str, Any] = {
            "device": device,
            "precision": precision,
            "memory_limit": memory_limit,
            "plugins": plugins,
        }
        self._path = Path(path).absolute()
        with observing() as observer:
            self._predictor = _core.Predictor(observer, job_options(**self._settings), self._path)

    @property
    def class_names(self) -> list[str]:
        return self._predictor.class_names

    def predict(self, image: ArrayLike | PathLike) -> NDArray[np.uint16]:
        """The class of each pixel, as [height, width]; if classes overlap, 0 or 1 in [height, width, classes].

        `image` is a path, or an array of [height, width] or [height, width, channels] in **RGB** order, which OpenCV's
        is not. uint16 spans its own range, and any other type goes from 0 to 255. A model with a value_range takes the
        values that its files had. A pixel that is NaN or clear gets 255, or 65535 of more classes.
        """
        return self._run(image, probabilities=False)

    def probabilities(self, image: ArrayLike | PathLike) -> NDArray[np.float32]:
        """As [classes, height, width]. `image` is as for predict()."""
        return self._run(image, probabilities=True)

    def predict_stack(self, slices: ArrayLike) -> NDArray[np.uint16]:
        """As predict(), for [slices, height, width] or [slices, height, width, channels]."""
        volume = np.asanyarray(slices)
        if volume.ndim not in (3, 4) or len(volume) == 0:
            raise _core.InputError(f"expected [slices, height, width(, channels)], found {list(volume.shape)}")
        with observing() as observer:
            return np.stack(self._predictor.of_slices(observer, [_dense_pixels(one) for one in volume]))

    def infer(
        self,
        *images: PathLike,
        save_dir: PathLike = "output/result",
        save_logits: bool = False,
        save_probabilities: bool = False,
        save_areas: bool = False,
        save_objects: bool = False,
        save_masks: bool = False,
        format: Literal["labelme", "coco", "geojson"] | None = None,
        tolerance: float | None = None,
        min_area: int | None = None,
        encoding: str | None = None,
        spill_dir: PathLike | None = None,
        on_log: OnLog | None = None,
        progress: bool | None = None,
    ) -> Path:
        """Writes what `dyseg infer` does, for images, stacks, volumes, videos, folders and lists. Gives the folder."""
        options = filled(
            _core.InferOptions(),
            images=[os.fspath(image) for image in images],
            model_path=self._path,
            save_dir=save_dir,
            save_logits=save_logits,
            save_probabilities=save_probabilities,
            save_areas=save_areas,
            save_objects=save_objects,
            save_masks=save_masks,
            format=format,
            tolerance=tolerance,
            min_area=min_area,
            encoding=encoding,
        )
        with observing(on_log, progress) as observer:
            _core.infer(observer, job_options(spill_dir=spill_dir, **self._settings), options)
        return Path(save_dir).absolute()

    def evaluate(
        self,
        config: PathLike,
        *,
        opts: Opts = (),
        is_slide: bool = False,
        crop_size: Sequence[int] = (),
        stride: Sequence[int] = (),
        aug_eval: bool = False,
        scales: Sequence[float] = (),
        flip_horizontal: bool = False,
        flip_vertical: bool = False,
        auc_roc: bool = False,
        csv: PathLike | None = None,
        shape_scores: bool = False,
        surface_tolerance: float | None = None,
        on_log: OnLog | None = None,
        progress: bool | None = None,
    ) -> Scores:
        """Scores the model's file on the config's val_dataset, as `dyseg eval` does."""
        job = job_options(opts, config=config, **self._settings)
        views = filled(
            _core.ViewOptions(),
            is_slide=is_slide,
            crop_size=crop_size,
            stride=stride,
            aug_eval=aug_eval,
            scales=scales,
            flip_horizontal=flip_horizontal,
            flip_vertical=flip_vertical,
            auc_roc=auc_roc,
        )
        options = filled(
            _core.EvaluateOptions(),
            model_path=self._path,
            views=views,
            csv=csv,
            shape_scores=shape_scores,
            surface_tolerance=surface_tolerance,
        )
        with observing(on_log, progress) as observer:
            return Scores(*_core.evaluate(observer, job, options))

    def export(
        self,
        output: PathLike,
        *,
        input_shape: Sequence[int] = (),
        output_op: Literal["argmax", "softmax", "none"] | None = None,
        dtype: Literal["float32", "float16", "int8"] = "float32",
        config: PathLike | None = None,
        opts: Opts = (),
        calibration_images: int | None = None,
    ) -> None:
        """Writes the model's file as ONNX, as `dyseg export` does. int8 needs the config, for its training set."""
        job = job_options(opts, config=config, **self._settings)
        options = filled(
            _core.ExportOptions(),
            input_shape=input_shape,
            output_op=output_op,
            dtype=dtype,
            calibration_images=calibration_images,
        )
        with observing() as observer:
            _core.export(observer, job, self._path, output, options)

    def _run(self, image: ArrayLike | PathLike, *, probabilities: bool) -> NDArray[Any]:
        with observing() as observer:
            if isinstance(image, str | os.PathLike):
                return self._predictor.of_file(observer, image, probabilities)
            return self._predictor.of_array(observer, _dense_pixels(image), probabilities)


def _dense_pixels(image: ArrayLike) -> NDArray[Any]:
    if getattr(image, "mode", None) in ("P", "PA", "1", "CMYK", "YCbCr", "LAB", "HSV"):
        raise _core.InputError("this Pillow image's values are not RGB or grey. Pass image.convert('RGB')")
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "uif":
        raise _core.InputError(
            f"expected numbers in [height, width(, channels)], found {pixels.dtype} in {list(pixels.shape)}"
        )
    if np.ma.is_masked(image):
        raise _core.InputError("the array has a mask. Pass image.astype('float32').filled(numpy.nan)")
    is_kept = pixels.dtype.kind == "u" and pixels.itemsize <= 2
    return np.require(np.atleast_3d(pixels), f"=u{pixels.itemsize}" if is_kept else np.float32, "CA")
