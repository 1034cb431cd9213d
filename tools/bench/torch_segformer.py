"""SegFormer-B0 in plain PyTorch, as a peer for the benchmarks. Only its cost has to match dyseg's."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_pspnet import conv_bn

HEAD_CHANNELS, WIDTH, DROP_RATE = 32, 256, 0.1
STAGES = ((1, 8), (2, 4), (5, 2), (8, 1))  # Heads, and by how much the keys shrink.


def on_plane(layer: nn.Module, tokens: Tensor) -> Tensor:
    """Tokens are [N, H, W, C], which is a channels-last plane's own memory."""
    return layer(tokens.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class Block(nn.Module):
    def __init__(self, heads: int, ratio: int) -> None:
        super().__init__()
        width = heads * HEAD_CHANNELS
        self.norm, self.reduced_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.reduce = nn.Conv2d(width, width, ratio, ratio) if ratio > 1 else None
        self.query, self.key_and_value, self.output = (nn.Linear(width, n * width) for n in (1, 2, 1))
        self.widen = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 4 * width))
        self.mix = nn.Conv2d(4 * width, 4 * width, 3, padding=1, groups=4 * width)
        self.narrow = nn.Sequential(nn.GELU(), nn.Linear(4 * width, width))

    def dropped(self, x: Tensor) -> Tensor:
        return x * functional.dropout(x.new_ones(len(x), 1, 1, 1), DROP_RATE) if self.training else x

    def forward(self, x: Tensor) -> Tensor:
        def by_head(tokens: Tensor) -> Tensor:
            return tokens.flatten(1, 2).unflatten(2, (-1, HEAD_CHANNELS)).transpose(1, 2)

        normed = self.norm(x)
        reduced = normed if self.reduce is None else self.reduced_norm(on_plane(self.reduce, normed))
        k, v = by_head(self.key_and_value(reduced)).chunk(2, 1)
        mixed = functional.scaled_dot_product_attention(by_head(self.query(normed)), k, v)
        x = x + self.dropped(self.output(mixed.transpose(1, 2).reshape(x.shape)))
        return x + self.dropped(self.narrow(on_plane(self.mix, self.widen(x))))


class SegFormer(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        widths = [heads * HEAD_CHANNELS for heads, _ in STAGES]
        later = (nn.Conv2d(widths[i], widths[i + 1], 3, 2, 1) for i in range(3))
        self.embeddings = nn.ModuleList([nn.Conv2d(3, widths[0], 7, 4, 3), *later])
        self.stages = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), Block(*stage), Block(*stage), nn.LayerNorm(width))
            for width, stage in zip(widths, STAGES, strict=True)
        )
        self.projections = nn.ModuleList(nn.Conv2d(width, WIDTH, 1) for width in widths)
        self.classify = nn.Sequential(conv_bn(4 * WIDTH, WIDTH, 1), nn.Dropout2d(0.1), nn.Conv2d(WIDTH, classes, 1))

    def forward(self, image: Tensor) -> list[Tensor]:
        x = image
        parts: list[Tensor] = []
        for embedding, stage, projection in zip(self.embeddings, self.stages, self.projections, strict=True):
            x = stage(embedding(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
            own = projection(x)
            parts.append(functional.interpolate(own, parts[0].shape[2:], mode="bilinear") if parts else own)
        return [functional.interpolate(self.classify(torch.cat(parts, 1)), image.shape[2:], mode="bilinear")]
