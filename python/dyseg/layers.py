"""Layers. Each is called with one tensor."""

from ._core import Tensor
from ._module import Module


class _Layer(Module):
    def __call__(self, x: Tensor) -> Tensor:
        result: Tensor = super().__call__(x)
        return result


class Conv2d(_Layer):
    """By default it is padded so as to keep the size at stride 1."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: int = 1,
        *,
        stride: int = 1,
        padding: int | None = None,
        dilation: int = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        chosen = -1 if padding is None else padding
        self.forward = self._tree.conv2d(in_channels, out_channels, kernel, stride, chosen, dilation, groups, bias)


class ConvBn(_Layer):
    """A convolution without a bias, batch norm and ReLU, in fewer passes over memory than the three would take."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: int = 1,
        *,
        stride: int = 1,
        dilation: int = 1,
        groups: int = 1,
        relu: bool = True,
    ) -> None:
        self.forward = self._tree.conv_bn(in_channels, out_channels, kernel, stride, dilation, groups, relu)


class ConvTranspose2d(_Layer):
    """Each pixel becomes a square of `factor` by `factor`."""

    def __init__(self, in_channels: int, out_channels: int, factor: int = 2) -> None:
        self.forward = self._tree.conv_transpose2d(in_channels, out_channels, factor, max(in_channels, 1) ** -0.5)


class BatchNorm2d(_Layer):
    def __init__(self, channels: int) -> None:
        self.forward = self._tree.batch_norm2d(channels)


class LayerNorm(_Layer):
    """Over the channels of a feature map, or the last axis of any other tensor."""

    def __init__(self, channels: int, epsilon: float = 1e-5) -> None:
        self.forward = self._tree.layer_norm(channels, epsilon)


class Linear(_Layer):
    """Over the channels of a feature map, or the last axis of any other tensor."""

    def __init__(self, in_channels: int, out_channels: int, *, bias: bool = True) -> None:
        self.forward = self._tree.linear(in_channels, out_channels, bias)


class Dropout(_Layer):
    def __init__(self, probability: float) -> None:
        self.forward = self._tree.dropout(probability)
