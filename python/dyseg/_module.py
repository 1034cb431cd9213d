"""Modules, losses and optimisers."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from . import _core
from ._core import Tensor


def _members(name: str, value: object) -> Iterator[tuple[str, object]]:
    """A value, or what its lists and dictionaries hold, by dotted names."""
    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _members(f"{name}.{key}", item)
    else:
        yield name, value


class _AdoptsAttributes(type):
    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        module = super().__call__(*arguments, **options)
        for attribute, value in vars(module).items():
            for name, member in _members(attribute, value):
                if isinstance(member, Module):
                    module._tree.adopt(name, member._tree)
                elif isinstance(member, Tensor) and member.requires_grad and member.device != "meta":
                    raise _core.InputError(f"{cls.__name__}.{name} would not be trained. Make it with add_parameter().")
        module._is_built = True
        return module


class Module(metaclass=_AdoptsAttributes):
    """A tree of named tensors, with a forward().

    Its children are the modules that __init__ leaves in its attributes, also inside lists and dictionaries. A new
    module has no values: a job gives it those, and so do initialize() and load().
    """

    _tree: _core.Tree
    _is_built = False
    forward: Callable[..., Any]

    def __new__(cls, *_arguments: Any, **_options: Any) -> Any:
        module = super().__new__(cls)
        module._tree = _core.Tree()
        return module

    def __setattr__(self, name: str, value: object) -> None:
        if self._is_built and any(isinstance(member, Module) for _, member in _members(name, value)):
            raise _core.InputError(f"{type(self).__name__}.{name} would not be trained. Make it in __init__.")
        super().__setattr__(name, value)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._tree.run(self.forward, arguments, options)

    def add_parameter(self, name: str, shape: Sequence[int], *, mean: float = 0, deviation: float = 0) -> Tensor:
        """Its first values are drawn from a normal distribution."""
        return self._tree.add(name, shape, mean, deviation, True)

    def add_buffer(self, name: str, shape: Sequence[int], *, mean: float = 0, deviation: float = 0) -> Tensor:
        """A tensor that is stored but not trained."""
        return self._tree.add(name, shape, mean, deviation, False)

    def initialize(self, device: str = "cpu", seed: int = 0) -> None:
        self._tree.initialize(device, seed)

    def load(self, values: Mapping[str, Tensor], device: str = "cpu") -> None:
        """Copies in the named tensors, and leaves the others as they are."""
        self._tree.load(dict(values), device)

    def parameters(self) -> dict[str, Tensor]:
        return self._tree.parameters()

    def state(self) -> dict[str, Tensor]:
        """Parameters and buffers."""
        return self._tree.state()

    def clear_grads(self) -> None:
        for parameter in self.parameters().values():
            parameter.clear_grad()

    @property
    def training(self) -> bool:
        """Setting it sets that of all children."""
        return self._tree.training

    @training.setter
    def training(self, wanted: bool) -> None:
        self._tree.training = wanted


class SegmentationModel(Module):
    """Its forward(image) gives logits [N, classes, h, w] on any grid, which dyseg resizes to the image.

    In training it may give a list of `output_count`, the main one first.
    """

    output_count = 1
    align_corners = False
    classifiers: Sequence[str] = ()
    """The layers whose shape depends on the class count. `pretrained` weights may differ in these alone."""
    runs_tuned: ClassVar[bool] = False


class Backbone(Module):
    """Its forward(image) gives the output of each stage, finest first."""

    stage_channels: Sequence[int]
    runs_tuned: ClassVar[bool] = False


class Loss:
    """Its forward(logits, labels) gives one number, from float32 [N, classes, H, W] and int32 [N, H, W]."""

    forward: Callable[..., Any]
    runs_tuned: ClassVar[bool] = False

    def __call__(self, logits: Tensor, labels: Tensor) -> Any:
        return self.forward(logits, labels)


class _BuiltBackbone(Backbone):
    def __init__(self, config: str) -> None:
        self.forward, self.stage_channels = self._tree.backbone(config)


class _BuiltModel(Module):
    def __init__(self, config: str) -> None:
        self.forward = self._tree.model(config)


def build_backbone(config: Mapping[str, object], **options: object) -> Backbone:
    """From a config's mapping, such as {"type": "ResNet18_vd"}, and further options."""
    return _BuiltBackbone(json.dumps({**config, **options}))


def build_model(config: Mapping[str, object], **options: object) -> Module:
    """As build_backbone(). It gives a list of logits, at the image's size."""
    return _BuiltModel(json.dumps({**config, **options}))


def build_loss(config: Mapping[str, object], **options: object) -> Callable[[Tensor, Tensor], Tensor]:
    """As build_backbone(). It needs `num_classes`."""
    return _core.loss(json.dumps({**config, **options}))


class Optimizer:
    """One that a config can name, with its options: Optimizer("sgd", momentum=0.9)."""

    def __init__(self, name: str, **options: object) -> None:
        self._native = _core.Optimizer(json.dumps({"type": name, **options}))

    def step(self, parameters: Mapping[str, Tensor], learning_rate: float) -> None:
        """Updates, in place, each parameter that has a gradient."""
        self._native.step(dict(parameters), learning_rate)

    def state(self) -> dict[str, Tensor]:
        return self._native.state()

    def load_state(self, state: Mapping[str, Tensor], parameters: Mapping[str, Tensor]) -> None:
        self._native.load_state(dict(state), dict(parameters))
