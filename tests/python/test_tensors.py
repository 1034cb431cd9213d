"""Tensors, ops and modules by hand. tests/parity/check_python.py compares their gradients with PyTorch's."""

import ast
import gc
import random
import re
import weakref
from pathlib import Path

import dyseg
import numpy as np
import pytest
from dyseg import layers, ops

REPOSITORY = Path(__file__).resolve().parents[2]
STUBS = {
    node.name: node
    for node in ast.parse((REPOSITORY / "python/dyseg/ops.pyi").read_text()).body
    if isinstance(node, ast.FunctionDef)
}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def channels_last(array):
    return np.ascontiguousarray(array.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)


def test_an_array_goes_there_and_back_without_a_copy():
    for array in (normal(5, 7), channels_last(normal(2, 3, 4, 5)), np.arange(6, dtype="int32")):
        back = np.from_dlpack(dyseg.from_dlpack(array))
        assert back.ctypes.data == array.ctypes.data
        assert np.array_equal(back, array)


def test_an_array_that_lies_otherwise_is_copied():
    frozen = normal(4)
    frozen.flags.writeable = False
    unaligned = np.frombuffer(bytearray(17), "float32", 4, offset=1)
    for array in (normal(2, 3, 4, 5), normal(5, 7).T, normal(6)[::-2], frozen, unaligned, normal(3).astype(">f4")):
        found = dyseg.from_dlpack(array).numpy()
        assert np.array_equal(found, array)
        assert not np.shares_memory(found, array)
    with pytest.raises(dyseg.InputError, match="not float64"):
        dyseg.from_dlpack(np.zeros(3))


def test_a_borrowed_array_lives_as_long_as_its_tensor():
    array = normal(3)
    alive, x = weakref.ref(array), dyseg.from_dlpack(array)
    del array
    assert alive() is not None
    del x
    gc.collect()
    assert alive() is None


def test_backward_never_writes_into_a_borrowed_or_lent_array():
    norm = layers.BatchNorm2d(3)  # Its backward reuses a gradient's memory where it can.
    norm.initialize()
    x = dyseg.tensor(normal(2, 3, 4, 5), requires_grad=True)
    for lend in (lambda a: a, lambda a: dyseg.tensor(a).numpy()):
        seed = lend(channels_last(normal(2, 3, 4, 5, seed=1)))
        y = norm(x)
        (y + y + x).backward(dyseg.from_dlpack(seed))
        norm(x).backward(dyseg.from_dlpack(seed))
        assert np.array_equal(seed, normal(2, 3, 4, 5, seed=1))
        assert not np.shares_memory(seed, x.grad.numpy())


def test_operators_and_indices_agree_with_numpy():
    a, b = normal(2, 3, 4, 5), normal(1, 3, 1, 1, seed=1)
    for function in (
        lambda x, y: (2 - x) * y / 3 + 1 / (abs(y) + 1) - x**2,
        lambda x, y: np.float32(2) * x * (x > y) * (y != 0.5),
        lambda x, y: x[1, :2, -1, 1:4] @ x[0, :, 0],
        lambda x, y: -x[..., 1:3][:, 0],
    ):
        np.testing.assert_allclose(function(dyseg.tensor(a), dyseg.tensor(b)), function(a, b), atol=1e-5)
    assert np.array_equal(ops.sort(dyseg.tensor(a), 2), np.sort(a, 2))
    assert np.array_equal(ops.argsort(dyseg.tensor([0.0, 1, -0.0, 1]), descending=True), [1, 3, 0, 2])


def test_no_gradient_is_lost_in_silence():
    x = dyseg.tensor([1.0, 2.0], requires_grad=True)
    with pytest.raises(dyseg.InputError, match="detach"):
        np.asarray(x * 2)
    with dyseg.no_grad():
        assert not (x * 2).requires_grad
    ops.sum((x * 3).clone().to("cpu")[1:]).backward()
    assert x.grad.numpy().tolist() == [0, 3]

    class Loose(dyseg.Module):
        def __init__(self):
            self.gain = x

    with pytest.raises(dyseg.InputError, match=r"Loose\.gain would not be trained"):
        Loose()
    with pytest.raises(dyseg.InputError, match="__init__"):
        layers.Linear(1, 1).late = [layers.Linear(1, 1)]


def test_a_child_outlives_its_parent():
    class Parent(dyseg.Module):
        def __init__(self):
            self.parts = {"a": [layers.Linear(2, 3)]}

    parent = Parent()
    assert list(parent.state()) == ["parts.a.0.bias", "parts.a.0.weight"]
    parent.initialize()
    child = parent.parts["a"][0]
    del parent
    gc.collect()
    assert child(dyseg.tensor(normal(4, 2))).shape == (4, 3)


def test_the_stubs_and_the_manual_have_every_op():
    page = (REPOSITORY / "docs/ops.md").read_text()
    assert set(STUBS) == {name for name in dir(ops) if not name.startswith("_")}
    for name, stub in STUBS.items():
        assert re.findall(r"(\w+): ", getattr(ops, name).__doc__) == [argument.arg for argument in stub.args.args]
        assert f"`{name}`" in page


def any_tensor(draw):
    shape = draw.choice(
        [(), (2,), (3,), (0,), (2, 3), (3, 2), (2, 3, 3), (2, 2, 3, 3), (2, 3, 3, 3), (3, 3, 1, 1), (2, 0, 3, 3)]
    )
    dtype = draw.choice(["float32"] * 8 + ["int32", "int32", "uint8", "bfloat16", "int64"])
    x = dyseg.full(
        shape, draw.choice([0, 1, 1, -1, 300]) if dtype != "uint8" else 1, draw.choice(["cpu"] * 20 + ["meta"]), dtype
    )
    x.requires_grad = dtype == "float32"
    return x


def any_value(annotation, draw):
    def number():
        return draw.choice([0, 1, 1, 1, 2, 2, 3, -1, -2, 7])

    if annotation.endswith("| None") and draw.random() < 0.4:
        return None
    if annotation.startswith("Sequence") or (annotation.startswith(("_Size", "_Axes")) and draw.random() < 0.5):
        return [
            any_tensor(draw) if "Tensor" in annotation else number()
            for _ in range(draw.choice([0, 1, 2, 2, 2, 3, 4, 5]))
        ]
    if annotation.startswith("Literal"):
        return draw.choice(["bilinear", "bicubic", "nearest", ""])
    kinds = {"Tensor": lambda: any_tensor(draw), "bool": lambda: draw.random() < 0.5}
    return kinds.get(annotation.split()[0], number)()


@pytest.mark.parametrize("name", STUBS)
def test_any_arguments_give_a_result_or_an_exception(name):
    draw, results = random.Random(name), 0
    stub = STUBS[name].args
    for _ in range(1500):
        count = draw.randint(len(stub.args) - len(stub.defaults), len(stub.args))
        arguments = [any_value(ast.unparse(argument.annotation), draw) for argument in stub.args[:count]]
        try:
            result = getattr(ops, name)(*arguments)
            first = result[0] if isinstance(result, list) and result else result
            if isinstance(first, dyseg.Tensor) and first.requires_grad:
                first.backward(dyseg.full(first.shape, 1, first.device))
            results += 1
        except (dyseg.Error, TypeError):
            continue
    assert results > 0 or len(stub.args) - len(stub.defaults) > 2


@pytest.mark.parametrize(
    "layer", ["Conv2d", "ConvBn", "ConvTranspose2d", "BatchNorm2d", "LayerNorm", "Linear", "Dropout"]
)
def test_any_sizes_give_a_layer_or_an_exception(layer):
    draw, results = random.Random(layer), 0
    for _ in range(600):
        try:
            made = getattr(layers, layer)(*(draw.choice([-1, 0, 1, 3, 3]) for _ in range(draw.randint(1, 3))))
            made.initialize()
            made(any_tensor(draw))
            results += 1
        except (dyseg.Error, TypeError):
            continue
    assert results > 0
