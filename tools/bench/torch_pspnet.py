"""ResNet_vd-PSPNet in plain PyTorch: the peer that the benchmarks time."""

import torch
from torch import Tensor, nn
from torch.nn import functional

BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3)}
DILATIONS = {8: (1, 1, 2, 4), 16: (1, 1, 1, 2), 32: (1, 1, 1, 1)}


def conv_bn(
    inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1, bias: bool = False, relu: bool = True
) -> nn.Sequential:
    layers = [
        nn.Conv2d(inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation, bias=bias),
        nn.BatchNorm2d(outputs),
    ]
    return nn.Sequential(*layers, *([nn.ReLU(inplace=True)] if relu else []))


class Block(nn.Module):
    def __init__(self, inputs: int, width: int, bottleneck: bool, stride: int, dilation: int, projects: bool) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        if bottleneck:
            units = [
                conv_bn(inputs, width, 1),
                conv_bn(width, width, 3, stride, dilation),
                conv_bn(width, self.outputs, 1, relu=False),
            ]
        else:
            units = [conv_bn(inputs, width, 3, stride, dilation), conv_bn(width, width, 3, 1, dilation, relu=False)]
        self.branch = nn.Sequential(*units)
        self.shortcut = nn.Sequential()
        if stride == 2:
            self.shortcut.append(nn.AvgPool2d(2, ceil_mode=True, count_include_pad=False))
        if projects:
            self.shortcut.append(conv_bn(inputs, self.outputs, 1, relu=False))

    def forward(self, x: Tensor) -> Tensor:
        y = self.branch(x)
        y += self.shortcut(x)
        return functional.relu_(y)


def classifier(inputs: int, width: int, classes: int) -> nn.Sequential:
    return nn.Sequential(conv_bn(inputs, width, 3, bias=True), nn.Dropout(0.1), nn.Conv2d(width, classes, 1))


class ResNet(nn.Module):
    def __init__(self, depth: int, output_stride: int, multi_grid: tuple[int, ...] = (1, 1, 1)) -> None:
        super().__init__()
        self.stem = nn.Sequential(conv_bn(3, 32, 3, 2), conv_bn(32, 32, 3), conv_bn(32, 64, 3), nn.MaxPool2d(3, 2, 1))
        self.stages = nn.ModuleList()
        channels = 64
        for stage, (count, dilation) in enumerate(zip(BLOCKS[depth], DILATIONS[output_stride], strict=True)):
            self.stages.append(nn.Sequential())
            for i in range(count):
                stride = 2 if i == 0 and stage > 0 and dilation == 1 else 1
                factor = multi_grid[i] if stage == 3 else 1
                block = Block(channels, 64 << stage, depth >= 50, stride, dilation * factor, i == 0)
                self.stages[-1].append(block)
                channels = block.outputs
        self.channels = channels

    def forward(self, image: Tensor) -> list[Tensor]:
        features = [self.stem(image)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]


class PSPNet(nn.Module):
    def __init__(self, depth: int, output_stride: int, head_channels: int, classes: int) -> None:
        super().__init__()
        self.backbone = ResNet(depth, output_stride)
        channels = self.backbone.channels
        self.pyramid = nn.ModuleList(
            nn.Sequential(nn.AdaptiveAvgPool2d(bins), conv_bn(channels, channels // 4, 1, bias=True))
            for bins in (6, 3, 2, 1)
        )
        self.head = classifier(2 * channels, head_channels, classes)
        self.auxiliary = classifier(channels // 2, channels // 8, classes)

    def forward(self, image: Tensor) -> list[Tensor]:
        features = self.backbone(image)
        x = features[-1]
        pooled = [functional.interpolate(level(x), x.shape[2:], mode="bilinear") for level in self.pyramid]
        outputs = [self.head(torch.cat([x, *pooled], 1))]
        if self.training:
            outputs.append(self.auxiliary(features[-2]))
        return [functional.interpolate(output, image.shape[2:], mode="bilinear") for output in outputs]
