"""Exports a model from PyTorch to MODEL.onnx, or times ONNX Runtime on that: onnx_peer.py MODEL [REPEATS]"""

import os
import sys

import numpy as np
import timing

IMAGE = np.random.default_rng(0).standard_normal((1, 3, 512, 512), dtype=np.float32)


# Each imports its own library, so that PyTorch does not count in ONNX Runtime's memory.
def export(name: str) -> None:
    import torch
    from torch_models import MODELS

    torch.onnx.export(MODELS[name]().eval(), (torch.from_numpy(IMAGE),), f"{name}.onnx", input_names=["image"])


def time_inference(path: str, repeats: int) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    timing.report(lambda: session.run(None, {"image": IMAGE})[0].argmax(1), repeats)


if __name__ == "__main__":
    if len(sys.argv) == 2:
        export(sys.argv[1])
    else:
        time_inference(f"{sys.argv[1]}.onnx", int(sys.argv[2]))
