"""Times a static export of dyseg's, in float32: runtime_peer.py FILE onnxruntime|openvino REPEATS"""

import os
import sys

import numpy as np
import timing


def main(path: str, runtime: str, repeats: str) -> None:
    threads = int(os.environ["OMP_NUM_THREADS"])
    image = np.random.default_rng(0).uniform(0, 255, (1, 3, 512, 512)).astype("float32")
    if runtime == "openvino":
        os.environ["CI"] = "true"  # Or it would send usage statistics.
        import openvino

        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
        settings["ENABLE_HYPER_THREADING"] = True  # Else it leaves one of two virtual CPUs idle.
        request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
        timing.report(lambda: request.infer([image]), int(repeats))
    else:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        timing.report(lambda: session.run(None, {session.get_inputs()[0].name: image}), int(repeats))


if __name__ == "__main__":
    main(*sys.argv[1:])
