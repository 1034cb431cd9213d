"""Tensors from other libraries' arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._core import Tensor


def tensor(values: ArrayLike, *, device: str = "cpu", requires_grad: bool = False) -> Tensor:
    """A copy. Floats become float32, truth values uint8, and whole numbers int32 unless they are uint8."""
    array = np.asarray(values)
    if array.dtype.kind not in "buif":
        raise _core.InputError(f"a tensor holds real numbers, not {array.dtype}")
    dtype = "float32" if array.dtype.kind == "f" else "uint8" if array.dtype in (bool, np.uint8) else "int32"
    if dtype == "int32" and not np.array_equal(array.astype(dtype), array):
        raise _core.InputError("these whole numbers do not fit int32. Convert them to floats.")
    made = _copied(array, dtype).to(device)
    made.requires_grad = requires_grad
    return made


def from_dlpack(array: Any) -> Tensor:
    """Shares the memory of an array on the CPU, if that is writable and lies as dyseg stores it. Any other is copied.

    Four axes are stored as PyTorch's channels_last, and fewer in C order.
    """
    if (shared := _core.borrowed(array)) is not None:
        return shared
    view = array if isinstance(array, np.ndarray) else np.from_dlpack(array)
    return _copied(view, view.dtype.name)


def _copied(array: NDArray[Any], dtype: str) -> Tensor:
    """In dyseg's own memory, which its limit counts."""
    made = _core.full(array.shape, 0, dtype=dtype)
    made.numpy()[...] = array
    return made


@contextmanager
def no_grad() -> Iterator[None]:
    """Within it, this thread's ops record no graph."""
    before = _core.exchange_no_grad(True)
    try:
        yield
    finally:
        _core.exchange_no_grad(before)
