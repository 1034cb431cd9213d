"""From keyword arguments to the library's options."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import TypeVar

from . import _core

PathLike = str | os.PathLike[str]
Opts = Mapping[str, object] | Sequence[str]
Options = TypeVar("Options")


def filled(options: Options, **values: object) -> Options:
    """None leaves the library's default."""
    for name, value in values.items():
        try:
            if value is not None:
                setattr(options, name, os.fspath(value) if isinstance(value, os.PathLike) else value)
        except TypeError:
            raise _core.InputError(f"{name} cannot be {value!r}") from None
    return options


def job_options(
    opts: Opts = (), plugins: Sequence[PathLike] = (), memory_limit: int | str | None = None, **values: object
) -> _core.JobOptions:
    limit = _core.parse_bytes(memory_limit) if isinstance(memory_limit, str) else memory_limit
    if limit is None and memory_limit is not None:
        raise _core.InputError(f"memory_limit: expected a size such as 2GiB or 500MB, found {memory_limit!r}")
    if isinstance(opts, Mapping):
        opts = [f"{key}={json.dumps(value, ensure_ascii=False, default=os.fspath)}" for key, value in opts.items()]
    paths = plugins if isinstance(plugins, str) else [os.fspath(path) for path in plugins]
    return filled(_core.JobOptions(), opts=opts, plugins=paths, memory_limit=limit, **values)
