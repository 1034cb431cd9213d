"""DINOv2-small under a DPT head in plain PyTorch, as a peer for the benchmarks. Only its cost has to match dyseg's."""

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH, HEADS, PATCH, TABLE_SIDE, HEAD_WIDTH = 384, 6, 14, 37, 64
PATCH_PIXELS = 10


def resized(x: Tensor, size: list[int] | torch.Size) -> Tensor:
    return functional.interpolate(x, size, mode="bilinear", align_corners=True)


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.output = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )
        self.gains = nn.Parameter(torch.ones(2, WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.gains[0] * self.output(functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return x + self.gains[1] * self.mlp(x)


def conv3(inputs: int = HEAD_WIDTH, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(inputs, HEAD_WIDTH, 3, padding=1, bias=bias)


class Level(nn.Module):
    def __init__(self, width: int, resizer: nn.Module) -> None:
        super().__init__()
        self.entry = nn.Sequential(nn.Conv2d(WIDTH, width, 1), resizer, conv3(width, bias=False))
        self.lateral, self.joined = (nn.Sequential(nn.ReLU(), conv3(), nn.ReLU(True), conv3()) for _ in range(2))
        self.out = nn.Conv2d(HEAD_WIDTH, HEAD_WIDTH, 1)

    def forward(self, stage: Tensor, coarser: Tensor | None) -> Tensor:
        x = self.entry(stage)
        if coarser is not None:
            x = resized(coarser, x.shape[2:]) + x + self.lateral(x)
        return self.out(x + self.joined(x))


class Dinov2(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, PATCH, PATCH)
        self.token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.table = nn.Parameter(torch.zeros(1, WIDTH, TABLE_SIDE, TABLE_SIDE))
        self.quarters = nn.ModuleList(nn.Sequential(Block(), Block(), Block()) for _ in range(4))
        self.norm = nn.LayerNorm(WIDTH)
        resizers = [nn.ConvTranspose2d(48, 48, 4, 4), nn.ConvTranspose2d(96, 96, 2, 2), nn.Identity()]
        resizers.append(nn.Conv2d(WIDTH, WIDTH, 3, 2, 1))
        self.levels = nn.ModuleList(Level(48 << i, resizer) for i, resizer in enumerate(resizers))
        self.classify = nn.Sequential(conv3(), nn.ReLU(True), nn.Conv2d(HEAD_WIDTH, classes, 1))

    def forward(self, image: Tensor) -> list[Tensor]:
        grid = [side // PATCH_PIXELS for side in image.shape[2:]]
        x = self.patches(resized(image, [PATCH * side for side in grid]))
        x = (x + functional.interpolate(self.table, grid, mode="bicubic")).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(len(x), 1, WIDTH), x], 1)
        stages = []
        for quarter in self.quarters:
            x = quarter(x)
            stages.append(self.norm(x)[:, 1:].unflatten(1, grid).permute(0, 3, 1, 2))
        path = self.levels[3](stages[3], None)
        for i in (2, 1, 0):
            path = self.levels[i](stages[i], path)
        return [resized(self.classify(resized(path, [8 * side for side in grid])), image.shape[2:])]
