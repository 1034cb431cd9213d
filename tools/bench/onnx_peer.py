"""Exports the reference model from PyTorch, or times ONNX Runtime on it: onnx_peer.py FILE [REPEATS]"""

import os
import sys

import numpy as np
import timing

IMAGE = np.random.default_rng(0).standard_normal((1, 3, 512, 512), dtype=np.float32)


# Each imports its own library, so that PyTorch does not count in ONNX Runtime's memory.
def export(path: str) -> None:
    import torch
    from torch_pspnet import PSPNet

    torch.onnx.export(PSPNet(50, 8, 1024, 11).eval(), (torch.from_numpy(IMAGE),), path, input_names=["image"])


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
        time_inference(sys.argv[1], int(sys.argv[2]))
