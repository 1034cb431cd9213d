"""Times a static ONNX file: runtime_peer.py FILE onnxruntime|openvino fp32|bf16"""

import os
import sys

import numpy as np
import timing


def main(path: str, runtime: str, precision: str) -> None:
    threads = int(os.environ["OMP_NUM_THREADS"])
    image = np.random.default_rng(0).uniform(0, 255, (1, 3, 512, 512)).astype("float32")
    if runtime == "openvino":
        os.environ["CI"] = "true"  # Or it would send usage statistics.
        import openvino

        settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
        settings["INFERENCE_PRECISION_HINT"] = {"fp32": "f32", "bf16": "bf16"}[precision]
        settings["ENABLE_HYPER_THREADING"] = True  # Else it leaves one of two virtual CPUs idle.
        request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
        timing.serve(lambda: request.infer([image]))
    else:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        timing.serve(lambda: session.run(None, {session.get_inputs()[0].name: image}))


if __name__ == "__main__":
    main(*sys.argv[1:])
