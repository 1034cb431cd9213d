"""Exports a model of PyTorch's, with its argmax, to MODEL.onnx: torch_export.py MODEL"""

import sys

import torch
from torch import Tensor, nn
from torch_models import MODELS


class Labels(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = MODELS[name]()

    def forward(self, image: Tensor) -> Tensor:
        logits: Tensor = self.model(image)[0]
        return logits.argmax(1)


if __name__ == "__main__":
    torch.onnx.export(Labels(sys.argv[1]).eval(), (torch.randn(1, 3, 512, 512),), f"{sys.argv[1]}.onnx")
