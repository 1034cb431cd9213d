"""Makes classes the components that a config can name."""

import inspect
import json
from collections.abc import Callable
from typing import Any, TypeVar

from . import _core
from ._core import Tensor
from ._module import Backbone, Loss, SegmentationModel

Class = TypeVar("Class", bound=type[SegmentationModel | Backbone | Loss])

_TYPES: tuple[Any, ...] = (bool, int, float, str)
_INTEGER, _TEXT, _ANY = 1, 3, 7  # Of the library's Option::Type, whose first are those above.
_FROM_DATA = "a job takes the data set's"
_Option = tuple[str, int, str, str | None]  # Its name, type, help and default.
_CLASSES = ("num_classes", _INTEGER, _FROM_DATA, None)
_OF_NETWORKS: list[_Option] = [
    ("in_channels", _INTEGER, _FROM_DATA, "3"),
    ("pretrained", _TEXT, "weights: a file or a URL", "null"),
]
# What a job fills in or reads. A class gets those that it asks for.
_COMMON: dict[str, list[_Option]] = {
    "model": [_CLASSES, *_OF_NETWORKS],
    "backbone": _OF_NETWORKS,
    "loss": [_CLASSES, ("ignore_index", _INTEGER, _FROM_DATA, "255")],
}


def register(cls: Class) -> Class:
    """Lets a config name a model, backbone or loss by its class's name. Its options are the arguments of __init__.

    Their annotations, or else their defaults, say which are bool, int, float or str. Others get what the YAML holds. A
    later class of the same name replaces it.
    """
    bases = {"model": SegmentationModel, "backbone": Backbone, "loss": Loss}
    kind = next((kind for kind, base in bases.items() if isinstance(cls, type) and issubclass(cls, base)), None)
    if kind is None:
        raise TypeError(f"{cls!r} is no subclass of dyseg.SegmentationModel, Backbone or Loss")
    signature = inspect.signature(cls.__init__, eval_str=True)
    own = [p for p in list(signature.parameters.values())[1:] if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    types = {p.name: type(p.default) if p.annotation is p.empty else p.annotation for p in own}
    declared = {
        p.name: (
            p.name,
            _TYPES.index(types[p.name]) if types[p.name] in _TYPES else _ANY,
            "see the class",
            None if p.default is p.empty else json.dumps(p.default),
        )
        for p in own
    } | {option[0]: option for option in _COMMON[kind]}

    def make(text: str) -> tuple[Callable[..., Any], _core.Tree, str]:
        given = json.loads(text)
        if kind != "loss" and "in_channels" not in types and given["in_channels"] != 3:
            raise _core.InputError(
                f"the images have {given['in_channels']} channels: give {cls.__name__} an argument in_channels"
            )
        # A number without a fraction comes as an int, and so would a text of digits.
        values = {
            name: wanted(given[name]) if wanted in (float, str) and given.get(name) is not None else given.get(name)
            for name, wanted in types.items()
        }
        return _adapted(cls(**values), given.get("num_classes"))

    summary = (cls.__doc__ or "Written in Python.").strip().splitlines()[0]
    _core.register(kind, cls.__name__, summary, list(declared.values()), cls.runs_tuned, make)
    return cls


def _adapted(made: SegmentationModel | Backbone | Loss, classes: int) -> tuple[Callable[..., Any], _core.Tree, str]:
    """A function that checks its results, the tree of tensors, and facts for the library."""
    source = f"{type(made).__name__}.forward"
    if isinstance(made, Loss):

        def one_number(logits: Tensor, labels: Tensor) -> Tensor:
            value = made(logits, labels)
            if not isinstance(value, Tensor) or set(value.shape) - {1}:
                raise TypeError(f"{source} must return a tensor of one number, not {value!r}")
            return _core.ops.reshape(value.astype("float32"), ())

        return one_number, _core.Tree(), "{}"

    def maps(image: Tensor) -> list[Tensor]:
        result = made(image)
        found = list(result) if isinstance(result, list | tuple) else [result]
        if not found or not all(
            isinstance(x, Tensor) and len(x.shape) == 4 and x.shape[0] == image.shape[0] for x in found
        ):
            raise TypeError(
                f"{source} must return a tensor [{image.shape[0]}, C, H, W] or a list of them, not {result!r}"
            )
        wanted = list(made.stage_channels) if isinstance(made, Backbone) else [classes]
        if (channels := [x.shape[1] for x in (found if isinstance(made, Backbone) else found[:1])]) != wanted:
            raise ValueError(f"{source} gave {channels} channels, but must give {wanted}")
        return found

    names = ["stage_channels"] if isinstance(made, Backbone) else ["output_count", "align_corners", "classifiers"]
    return maps, made._tree, json.dumps({name: getattr(made, name) for name in names})
