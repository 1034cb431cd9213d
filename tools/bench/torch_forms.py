"""Times each of PyTorch's forms of a shipped config's job for the GPU kit, and lists the kernels of the fastest.

Its steps load no data. The results go to a JSON file after each form, so those before a time-out are kept.
"""

import argparse
import gc
import json
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional
from torch_models import CLASSES, MODELS

TRANSFORMERS = ("camvid_dinov2", "segformer_b0")
WARM_UPS = 3
Step = Callable[[], object]


def make_step(job: argparse.Namespace, compiled: bool) -> Step:
    # Inference casts the weights once, and training keeps them in float32.
    stored = torch.bfloat16 if job.work == "infer" and job.precision == "bf16" else torch.float32
    place = {"device": job.device, "dtype": stored, "memory_format": torch.channels_last}
    model = MODELS[job.config]().to(**place).train(job.work == "train")
    side = 160 if job.config == "camvid_dinov2" else 512
    images = torch.randn(job.batch, 3, side, side).to(**place)
    labels = torch.randint(CLASSES, (job.batch, side, side), device=job.device)

    def find_labels() -> Tensor:
        with torch.no_grad():
            return model(images)[0].argmax(1)

    def find_loss() -> Tensor:
        # A graph cannot capture autocast's cache.
        with torch.autocast(job.device, torch.bfloat16, enabled=job.precision == "bf16", cache_enabled=False):
            losses = [functional.cross_entropy(logits, labels, ignore_index=255) for logits in model(images)]
        return sum((0.4 * loss for loss in losses[1:]), losses[0])

    forward: Callable[[], Tensor] = find_labels if job.work == "infer" else find_loss
    if compiled:
        forward = torch.compile(forward)
    if job.work == "infer":
        return forward
    optimizer = (
        torch.optim.AdamW(model.parameters(), 1e-4, fused=True, capturable=job.device == "cuda")
        if job.config in TRANSFORMERS
        else torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, weight_decay=4e-5, fused=True)
    )

    def train() -> None:
        forward().backward()
        optimizer.step()
        optimizer.zero_grad()

    return train


def captured(step: Step) -> Step:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return lambda: graph.replay()


def seconds_of(step: Step, repeats: int, device: str) -> float:
    """The mean without a wait between steps, as `sustained_seconds` of `dyseg bench`."""
    wait = torch.get_device_module(device).synchronize
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        step()
    wait()
    return (time.perf_counter() - start) / repeats


def kernel_times(step: Step) -> str:
    repeats = 3
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        seconds_of(step, repeats, "cuda")
    kernels = sorted(profile.key_averages(), key=lambda kernel: -kernel.self_device_time_total)
    return "".join(
        f"{kernel.self_device_time_total / repeats:10.1f} us {kernel.count / repeats:6.0f} x  {kernel.key[:150]}\n"
        for kernel in kernels
        if kernel.self_device_time_total > 0
    )


def measure(job: argparse.Namespace, built: Step, form: str, results: dict[str, dict[str, float]]) -> None:
    on_gpu = job.device == "cuda"
    seconds_of(built, WARM_UPS if on_gpu else 1, job.device)
    if on_gpu:  # As for dyseg, the search for engines does not count.
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    step = captured(built) if "graph" in form else built
    seconds_of(step, 1, job.device)
    seconds = seconds_of(step, job.repeats, job.device)
    results[form] = {"seconds": seconds, "peak_reserved_bytes": torch.cuda.max_memory_reserved() if on_gpu else 0}
    job.json.write_text(json.dumps(results))
    print(f"PyTorch {torch.__version__}, {form}: {1000 * seconds:.2f} ms", flush=True)
    if on_gpu and job.kernels and seconds == min(result["seconds"] for result in results.values()):
        job.kernels.write_text(f"PyTorch, {form}\n{kernel_times(step)}")


def measure_all(job: argparse.Namespace) -> int:
    results: dict[str, dict[str, float]] = {}
    # The likely winners go first, in case time runs out.
    groups = [["compiled", "compiled graph"], ["eager", "graph"]] if job.device == "cuda" else [["eager"]]
    for forms in groups:
        built = make_step(job, "compiled" in forms)
        for form in forms:
            try:
                measure(job, built, form, results)
            except RuntimeError:
                traceback.print_exc()
        del built
        torch.compiler.reset()
        gc.collect()
    return 0 if len(results) == sum(map(len, groups)) else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", choices=MODELS)
    parser.add_argument("work", choices=["train", "infer"])
    parser.add_argument("precision", choices=["fp32", "tf32", "bf16"])
    parser.add_argument("batch", type=int)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--repeats", type=int, default=30)
    parser.add_argument("--json", type=Path, help="without it, only the compiler's cache is filled")
    parser.add_argument("--kernels", type=Path)
    job = parser.parse_args()
    torch.set_float32_matmul_precision("highest" if job.precision == "fp32" else "high")
    if job.json is None:
        make_step(job, compiled=True)()
        return 0
    torch.backends.cudnn.benchmark = True
    # Autograd remembers the stream of a warm-up, and the default one cannot take part in a capture.
    with torch.cuda.stream(torch.cuda.Stream() if job.device == "cuda" else None):
        return measure_all(job)


if __name__ == "__main__":
    raise SystemExit(main())
