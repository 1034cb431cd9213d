"""Times segmentation_models.pytorch: smp_peer.py DECODER ENCODER train|infer nchw|channels_last|compile"""

import sys

import segmentation_models_pytorch as smp
import timing
import torch
from torch.nn import functional

CLASSES, SIDE = 11, 512


def main(decoder: str, encoder: str, work: str, variant: str) -> None:
    layout = torch.contiguous_format if variant == "nchw" else torch.channels_last
    model = getattr(smp, decoder)(encoder, encoder_weights=None, classes=CLASSES)
    model.to(memory_format=layout).train(work == "train")
    forward = torch.compile(model) if variant == "compile" else model
    images = torch.randn(2 if work == "train" else 1, 3, SIDE, SIDE).contiguous(memory_format=layout)
    labels = torch.randint(CLASSES, (2, SIDE, SIDE))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def train() -> None:
        functional.cross_entropy(forward(images), labels, ignore_index=255).backward()
        optimizer.step()
        optimizer.zero_grad()

    def infer() -> None:
        with torch.no_grad():
            forward(images).argmax(1)

    timing.serve(train if work == "train" else infer)


if __name__ == "__main__":
    main(*sys.argv[1:])
