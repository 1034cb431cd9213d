"""Trains, evaluates and runs semantic segmentation models. docs/python.md is the manual."""

import sys
from typing import TYPE_CHECKING

from . import _core, layers
from ._core import Error, InputError, OutOfMemory, Tensor, components, full
from ._data import Dataset, Imported, check, import_annotations, init
from ._function import Function
from ._model import Model, Scores
from ._module import Backbone, Loss, Module, Optimizer, SegmentationModel, build_backbone, build_loss, build_model
from ._registry import register
from ._tensors import from_dlpack, no_grad, tensor
from ._training import Run, train

if TYPE_CHECKING:
    from . import ops
else:
    ops = sys.modules[f"{__name__}.ops"] = _core.ops

__all__ = [
    "Backbone",
    "Dataset",
    "Error",
    "Function",
    "Imported",
    "InputError",
    "Loss",
    "Model",
    "Module",
    "Optimizer",
    "OutOfMemory",
    "Run",
    "Scores",
    "SegmentationModel",
    "Tensor",
    "build_backbone",
    "build_loss",
    "build_model",
    "check",
    "components",
    "from_dlpack",
    "full",
    "import_annotations",
    "init",
    "layers",
    "no_grad",
    "ops",
    "register",
    "tensor",
    "train",
]
