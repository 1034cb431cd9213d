"""A PyTorch user's script from image to mask, on the demo's architecture: torch_infer.py WEIGHTS [IMAGE MASK]

Without an image, it writes random weights.
"""

import sys

import numpy as np
import torch
from PIL import Image
from torch_pspnet import PSPNet

if len(sys.argv) == 2:
    torch.save(PSPNet(18, 16, 128, 6).state_dict(), sys.argv[1])
else:
    model = PSPNet(18, 16, 128, 6).eval()
    model.load_state_dict(torch.load(sys.argv[1]))
    pixels = torch.from_numpy(np.array(Image.open(sys.argv[2]))).permute(2, 0, 1)[None] / 127.5 - 1
    with torch.no_grad():
        Image.fromarray(model(pixels)[0].argmax(1)[0].byte().numpy()).save(sys.argv[3])
