"""Foreign code as an op."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._core import Tensor
from ._tensors import tensor


class Function:
    """Wraps code that dyseg cannot look into. Subclass it, and call an instance with tensors.

    forward(*inputs) gets read-only NumPy arrays and gives one array. backward(gradient, *inputs) gives a gradient, or
    None, for each input. Neither runs in a plan, which asks result_shape() instead.
    """

    forward: Callable[..., ArrayLike]
    backward: Callable[..., Sequence[ArrayLike | None]]

    def result_shape(self, *shapes: tuple[int, ...]) -> Sequence[int]:
        return shapes[0]

    def __call__(self, *inputs: Tensor) -> Tensor:
        name = type(self).__name__
        shape = tuple(self.result_shape(*(x.shape for x in inputs)))

        def forward(given: list[Tensor]) -> Tensor:
            return _checked(self.forward(*map(_view, given)), shape, f"{name}.forward")

        def backward(gradient: Tensor, given: list[Tensor]) -> list[Tensor | None]:
            found = self.backward(_view(gradient), *map(_view, given))
            if not isinstance(found, list | tuple) or len(found) != len(given):
                raise TypeError(f"{name}.backward must return a list of {len(given)}: a gradient for each input")
            return [
                None if dx is None else _checked(dx, x.shape, f"{name}.backward")
                for dx, x in zip(found, given, strict=True)
            ]

        return _core.run_foreign(name, inputs, shape, forward, backward)


def _view(x: Tensor) -> NDArray[Any]:
    array = x.detach().numpy()
    array.flags.writeable = False
    return array


def _checked(values: ArrayLike, shape: tuple[int, ...], source: str) -> Tensor:
    result = tensor(np.asarray(values, np.float32))
    if values is None or result.shape != shape:
        raise ValueError(f"{source} gave {None if values is None else result.shape}, but the shape must be {shape}")
    return result
