"""A small UNet and a loss. To train: dyseg demo && dyseg train --config examples/python_unet/config.yml"""

import dyseg
from dyseg import Tensor, layers, ops


class DoubleConv(dyseg.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        self.first, self.second = layers.ConvBn(inputs, outputs, 3), layers.ConvBn(outputs, outputs, 3)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x))


@dyseg.register
class TinyUNet(dyseg.SegmentationModel):
    """Two steps down and two up."""

    classifiers = ("classify",)

    def __init__(self, num_classes: int, in_channels: int = 3, width: int = 8) -> None:
        self.down = [DoubleConv(in_channels, width), DoubleConv(width, 2 * width), DoubleConv(2 * width, 4 * width)]
        self.up = [DoubleConv(6 * width, 2 * width), DoubleConv(3 * width, width)]
        self.classify = layers.Conv2d(width, num_classes)

    def forward(self, image: Tensor) -> Tensor:
        skips = [self.down[0](image)]
        for block in self.down[1:]:
            skips.append(block(ops.max_pool2d(skips[-1], 2, ceil_mode=True)))
        x = skips.pop()
        for block, skip in zip(self.up, reversed(skips), strict=True):
            x = block(ops.concat([ops.resize_like(x, skip), skip]))
        return self.classify(x)


@dyseg.register
class SoftmaxFocalLoss(dyseg.Loss):
    """Cross-entropy in which the pixels that are already right count less."""

    def __init__(self, num_classes: int, gamma: float = 2.0) -> None:
        self.classes, self.gamma = num_classes, gamma

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        truth = ops.one_hot(labels, self.classes)  # All zero where a pixel is ignored.
        log_chances = ops.log_softmax(logits)
        terms = truth * log_chances * (1 - ops.exp(log_chances)) ** self.gamma
        return -ops.sum(terms) / ops.clamp(ops.sum(truth), least=1)
