"""The Python module's gradients and arrays, against PyTorch's."""

import runpy
from pathlib import Path

import dyseg
import torch
from dyseg import ops
from torch.nn import functional

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples/python_unet/unet.py"))
BOUND = 1e-4


def error(found, expected):
    return float((torch.from_dlpack(found.detach()) - expected.detach()).abs().max() / expected.detach().abs().max())


def peer_unet(weights, image):
    def double(name, x):
        for layer in (f"{name}.first", f"{name}.second"):
            x = functional.conv2d(x, weights[f"{layer}._conv.weight"], padding=1)
            scale, bias = weights[f"{layer}._batch_norm.weight"], weights[f"{layer}._batch_norm.bias"]
            x = functional.batch_norm(x, None, None, scale, bias, training=True).relu()
        return x

    skips = [double("down.0", image)]
    for level in (1, 2):
        skips.append(double(f"down.{level}", functional.max_pool2d(skips[-1], 2, ceil_mode=True)))
    x = skips.pop()
    for level, skip in enumerate(reversed(skips)):
        x = double(f"up.{level}", torch.cat([functional.interpolate(x, skip.shape[2:], mode="bilinear"), skip], 1))
    return functional.conv2d(x, weights["classify.weight"], weights["classify.bias"])


def check_example():
    model = EXAMPLE["TinyUNet"](5)
    model.initialize()
    image, labels = torch.randn(2, 3, 21, 27), torch.randint(0, 5, (2, 21, 27))
    labels[0, :5] = 255
    loss = EXAMPLE["SoftmaxFocalLoss"](5)(model(dyseg.from_dlpack(image)), dyseg.tensor(labels))
    loss.backward()
    weights = {name: torch.from_dlpack(p.detach()).double().requires_grad_() for name, p in model.parameters().items()}
    terms = functional.cross_entropy(peer_unet(weights, image.double()), labels, ignore_index=255, reduction="none")
    expected = (terms * (1 - (-terms).exp()) ** 2).sum() / (labels != 255).sum()
    expected.backward()
    return max(error(loss, expected), *(error(p.grad, weights[name].grad) for name, p in model.parameters().items()))


def heads(x):
    return x.flatten(2).unflatten(1, (2, -1)).transpose(2, 3)


FUNCTIONS = [
    (lambda x: ops.sort(x, 2), lambda x: x.sort(2).values),
    (lambda x: ops.sort(x, 1, descending=True), lambda x: x.sort(1, descending=True).values),
    (lambda x: ops.clamp(x, most=0.5) ** 3 + abs(x), lambda x: x.clamp(max=0.5) ** 3 + x.abs()),
    (lambda x: ops.log_softmax(100 * x, -1), lambda x: (100 * x).log_softmax(-1)),
    (lambda x: ops.reshape(ops.permute(x, [0, 2, 3, 1]), [-1, 8]), lambda x: x.permute(0, 2, 3, 1).reshape(-1, 8)),
    (
        lambda x: ops.attention(x, x * 2, -x, 2),
        lambda x: (
            functional.scaled_dot_product_attention(heads(x), heads(x * 2), heads(-x)).transpose(2, 3).reshape(x.shape)
        ),
    ),
]


def check_function(own, peer):
    values = torch.randn(2, 8, 3, 5)
    x, exact = dyseg.tensor(values, requires_grad=True), values.double().requires_grad_()
    found, expected = own(x), peer(exact)
    seed = torch.randn(expected.shape)
    found.backward(dyseg.from_dlpack(seed))
    expected.backward(seed.double())
    return max(error(found, expected), error(x.grad, exact.grad))


def check_sharing():
    x = dyseg.full((2, 3, 4, 5), 1)
    there = torch.from_dlpack(x)
    back = dyseg.from_dlpack(there)
    assert there.data_ptr() == x.numpy().ctypes.data == back.numpy().ctypes.data
    norm = dyseg.layers.BatchNorm2d(3)
    norm.initialize()
    seed = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    before = seed.clone()
    norm(dyseg.tensor(torch.randn(2, 3, 4, 5), requires_grad=True)).backward(dyseg.from_dlpack(seed))
    assert torch.equal(seed, before)


torch.manual_seed(0)
check_sharing()
for title, worst in (
    ("the example", check_example()),
    ("single ops", max(check_function(*pair) for pair in FUNCTIONS)),
):
    print(f"Gradients of {title} are off by {worst:.1e}; {BOUND:.0e} is allowed.")
    assert worst < BOUND
