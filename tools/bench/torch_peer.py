"""Times PyTorch on one job, on the CPU. Its training steps load no data."""

import argparse
from collections.abc import Callable

import timing
import torch
from torch.nn import functional
from torch_models import CLASSES, MODELS

SGEMM_SIDE = 3072


def make_step(job: str, work: str, variant: str, precision: str) -> Callable[[], None]:
    batch, height, width = {"camvid_small": (4, 192, 256), "camvid_dinov2": (4, 160, 160)}.get(job, (2, 512, 512))
    layout = torch.contiguous_format if variant == "nchw" else torch.channels_last
    model = MODELS[job]().to(memory_format=layout).train(work == "train")
    forward = torch.compile(model) if variant == "compile" else model
    images = torch.randn(batch if work == "train" else 1, 3, height, width).contiguous(memory_format=layout)
    labels = torch.randint(CLASSES, (batch, height, width))
    optimizer = (
        torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
        if job == "camvid_dinov2"
        else torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, weight_decay=4e-5, fused=True)
    )
    autocast = torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16")

    def train() -> None:
        with autocast:
            main, *others = (functional.cross_entropy(logits, labels, ignore_index=255) for logits in forward(images))
        sum((0.4 * loss for loss in others), main).backward()
        optimizer.step()
        optimizer.zero_grad()

    def infer() -> None:
        with torch.no_grad(), autocast:
            forward(images)[0].argmax(1)

    return train if work == "train" else infer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=MODELS)
    parser.add_argument("work", choices=["train", "infer", "sgemm"])
    parser.add_argument("variant", choices=["nchw", "channels_last", "compile"])
    parser.add_argument("precision", choices=["fp32", "bf16"])
    arguments = parser.parse_args()
    if arguments.work == "sgemm":
        matrix = torch.randn(SGEMM_SIDE, SGEMM_SIDE)
        timing.serve(lambda: matrix @ matrix)
        return
    timing.serve(make_step(arguments.job, arguments.work, arguments.variant, arguments.precision))


if __name__ == "__main__":
    main()
