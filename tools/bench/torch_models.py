"""The other models of configs/ in plain PyTorch, as peers for the benchmarks. Only their cost has to match dyseg's."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_dinov2 import Dinov2
from torch_pspnet import Block, PSPNet, ResNet, conv_bn
from torch_segformer import SegFormer

CLASSES = 11


def resized(x: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(x, like.shape[2:], mode="bilinear")


def depthwise(channels: int, stride: int = 1, dilation: int = 1, bias: bool = True) -> nn.Sequential:
    convolution = nn.Conv2d(channels, channels, 3, stride, dilation, dilation, channels, bias)
    return nn.Sequential(convolution, nn.BatchNorm2d(channels))


def separable(inputs: int, outputs: int, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(depthwise(inputs, dilation=dilation), pointwise(inputs, outputs))


def pointwise(inputs: int, outputs: int) -> nn.Sequential:
    return conv_bn(inputs, outputs, 1, bias=True)


class DeepLab(nn.Module):
    def __init__(self, plus: bool) -> None:
        super().__init__()
        self.backbone = ResNet(50, 8, (1, 2, 4))
        dilated = [separable(2048, 256, d) if plus else conv_bn(2048, 256, 3, 1, d, True) for d in (12, 24, 36)]
        self.views = nn.ModuleList([pointwise(2048, 256), *dilated])
        self.on_mean = nn.Sequential(nn.AdaptiveAvgPool2d(1), conv_bn(2048, 256, 1))
        self.fuse = nn.Sequential(pointwise(1280, 256), nn.Dropout(0.1))
        self.decoder = nn.ModuleList([pointwise(256, 48), separable(304, 256), separable(256, 256)] if plus else [])
        self.classifier = nn.Conv2d(256, CLASSES, 1)

    def forward(self, image: Tensor) -> list[Tensor]:
        shallow, *_, deep = self.backbone(image)
        x = self.fuse(torch.cat([*(view(deep) for view in self.views), resized(self.on_mean(deep), deep)], 1))
        if self.decoder:
            reduce, first, second = self.decoder
            x = second(first(torch.cat([resized(x, shallow), reduce(shallow)], 1)))
        return [resized(self.classifier(x), image)]


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()

        def pairs(*widths: tuple[int, int]) -> nn.ModuleList:
            return nn.ModuleList(conv_bn(a, b, 3, bias=True) + conv_bn(b, b, 3, bias=True) for a, b in widths)

        self.down = pairs((3, 64), (64, 128), (128, 256), (256, 512), (512, 512))
        self.up = pairs((1024, 256), (512, 128), (256, 64), (128, 64))
        self.classifier = nn.Conv2d(64, CLASSES, 3, padding=1)

    def forward(self, image: Tensor) -> list[Tensor]:
        skips = [self.down[0](image)]
        for pair in self.down[1:]:
            skips.append(pair(functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for pair in self.up:
            x = pair(torch.cat([resized(x, skips[-1]), skips.pop()], 1))
        return [self.classifier(x)]


class Exchange(nn.Module):
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(*(Block(w, w, False, 1, 1, False) for _ in range(4))) for w in widths
        )

        def path(source: int, target: int) -> nn.Module:
            if source >= target:
                return conv_bn(widths[source], widths[target], 1, relu=False) if source > target else nn.Identity()
            first = (conv_bn(widths[source], widths[source], 3, 2) for _ in range(target - source - 1))
            return nn.Sequential(*first, conv_bn(widths[source], widths[target], 3, 2, relu=False))

        self.paths = nn.ModuleList(nn.ModuleList(path(j, i) for j in range(len(widths))) for i in range(len(widths)))

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        maps = [branch(x) for branch, x in zip(self.branches, maps, strict=True)]
        fused = []
        for i, paths in enumerate(self.paths):
            total = maps[i]
            for j, path in enumerate(paths):
                if j != i:
                    total = total + (resized(path(maps[j]), total) if j > i else path(maps[j]))
            fused.append(functional.relu_(total))
        return fused


class HRNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths = [18, 36, 72, 144]
        bottlenecks = (Block(256 if i else 64, 64, True, 1, 1, i == 0) for i in range(4))
        self.stem = nn.Sequential(conv_bn(3, 64, 3, 2), conv_bn(64, 64, 3, 2), *bottlenecks)
        self.first_branch = conv_bn(256, 18, 3)
        self.new_branches = nn.ModuleList(conv_bn(a, b, 3, 2) for a, b in ((256, 36), (36, 72), (72, 144)))
        counts = ((2, 1), (3, 4), (4, 3))
        self.stages = nn.ModuleList(nn.Sequential(*(Exchange(widths[:n]) for _ in range(times))) for n, times in counts)

    def forward(self, image: Tensor) -> Tensor:
        coarsest = self.stem(image)
        maps = [self.first_branch(coarsest)]
        for new_branch, stage in zip(self.new_branches, self.stages, strict=True):
            maps = stage([*maps, new_branch(coarsest)])
            coarsest = maps[-1]
        return torch.cat([maps[0], *(resized(x, maps[0]) for x in maps[1:])], 1)


class FCN(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(HRNet(), pointwise(270, 270), nn.Conv2d(270, CLASSES, 1))

    def forward(self, image: Tensor) -> list[Tensor]:
        return [resized(self.layers(image), image)]


class OCRNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = HRNet()
        self.rough = nn.Sequential(pointwise(270, 270), nn.Conv2d(270, CLASSES, 1))
        self.embed = conv_bn(270, 512, 3, bias=True)
        self.queries, self.keys = (pointwise(512, 256) + pointwise(256, 256) for _ in range(2))
        self.values, self.widen = pointwise(512, 256), pointwise(256, 512)
        self.classifier = nn.Sequential(pointwise(1024, 512), nn.Dropout2d(0.1), nn.Conv2d(512, CLASSES, 1))

    def forward(self, image: Tensor) -> list[Tensor]:
        features = self.backbone(image)
        rough, pixels = self.rough(features), self.embed(features)
        regions = (pixels.flatten(2) @ rough.flatten(2).softmax(2).mT).unsqueeze(3)
        shares = (self.queries(pixels).flatten(2).mT @ self.keys(regions).flatten(2) / 16).softmax(2)
        context = (shares @ self.values(regions).flatten(2).mT).mT.unflatten(2, pixels.shape[2:])
        outputs = [self.classifier(torch.cat([self.widen(context), pixels], 1))] + [rough] * self.training
        return [resized(output, image) for output in outputs]


class DenseBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = conv_bn(inputs, outputs // 2, 1)
        self.halve = depthwise(outputs // 2, 2, bias=False) if inputs != outputs else None
        self.rest = nn.ModuleList(conv_bn(outputs // a, outputs // b, 3) for a, b in ((2, 4), (4, 8), (8, 8)))

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        parts = [functional.avg_pool2d(x, 3, 2, 1, count_include_pad=False) if self.halve else x]
        x = self.halve(x) if self.halve else x
        for unit in self.rest:
            x = unit(x)
            parts.append(x)
        return torch.cat(parts, 1)


class Fusion(nn.Module):
    def __init__(self, own: int, deeper: int, outputs: int) -> None:
        super().__init__()
        self.before, self.after = conv_bn(own, deeper, 3), conv_bn(deeper, outputs, 3)
        self.weigh = conv_bn(4, 2, 3) + conv_bn(2, 1, 3, relu=False)

    def forward(self, feature: Tensor, deeper: Tensor) -> Tensor:
        x, y = self.before(feature), resized(deeper, feature)
        share = self.weigh(
            torch.cat([f(t, 1, keepdim=True) for t in (x, y) for f in (torch.mean, torch.amax)], 1)
        ).sigmoid()
        return self.after(x * share + y * (1 - share))


class PPLiteSeg(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = conv_bn(3, 32, 3, 2) + conv_bn(32, 64, 3, 2)
        widths = ((64, 256), (256, 512), (512, 1024))
        self.stages = nn.ModuleList(nn.Sequential(DenseBlock(a, b), DenseBlock(b, b)) for a, b in widths)
        self.pyramid = nn.ModuleList(nn.Sequential(nn.AdaptiveAvgPool2d(n), pointwise(1024, 128)) for n in (1, 2, 4))
        self.smooth = conv_bn(128, 128, 3, bias=True)
        self.fusions = nn.ModuleList([Fusion(1024, 128, 128), Fusion(512, 128, 64), Fusion(256, 64, 32)])
        self.heads = nn.ModuleList(
            nn.Sequential(conv_bn(a, b, 3), nn.Conv2d(b, CLASSES, 1, bias=False))
            for a, b in ((128, 64), (64, 64), (32, 32))
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        features = [self.stem(image)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        y = self.smooth(sum(resized(level(features[-1]), features[-1]) for level in self.pyramid))
        outputs: list[Tensor] = []
        for fusion, head in zip(self.fusions, self.heads, strict=True):
            y = fusion(features.pop(), y)
            if self.training or len(features) == 1:
                outputs.insert(0, resized(head(y), image))
        return outputs


# By the name of dyseg's config.
MODELS: dict[str, Callable[[], nn.Module]] = {
    "pspnet_resnet50_vd": lambda: PSPNet(50, 8, 1024, CLASSES),
    "camvid_small": lambda: PSPNet(18, 16, 128, CLASSES),
    "deeplabv3_resnet50_vd": lambda: DeepLab(plus=False),
    "deeplabv3p_resnet50_vd": lambda: DeepLab(plus=True),
    "camvid_dinov2": lambda: Dinov2(CLASSES),
    "segformer_b0": lambda: SegFormer(CLASSES),
    "unet": UNet,
    "fcn_hrnet_w18": FCN,
    "ocrnet_hrnet_w18": OCRNet,
    "pp_liteseg_stdc1": PPLiteSeg,
}
