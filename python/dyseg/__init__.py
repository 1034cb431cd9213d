"""Trains, evaluates and runs semantic segmentation models. docs/python.md is the manual."""

from ._core import Error, InputError, OutOfMemory
from ._model import Model, Scores
from ._training import Run, train

__all__ = ["Error", "InputError", "Model", "OutOfMemory", "Run", "Scores", "train"]
