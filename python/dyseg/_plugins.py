"""Plugins in Python, and the `dyseg` command with an interpreter for them."""

import importlib.util
import os
import signal
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path

from . import _core

_loaded: dict[Path, bytes] = {}


def load_script(name: bytes) -> None:
    """Runs the file as a module, unless it has run as it is now. It can import its neighbours."""
    path = Path(os.fsdecode(name)).resolve()
    source = path.read_bytes()
    if _loaded.get(path) == source:
        return
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    module_name = f"dyseg_plugin_{path.stem}"
    spec = importlib.machinery.ModuleSpec(module_name, SourceFileLoader(module_name, str(path)), origin=str(path))
    spec.has_location = True
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    exec(compile(source, path, "exec"), vars(module))  # A cached .pyc can miss an edit within the same second.
    _loaded[path] = source


def run_program() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's own handler would wait for Python code to run.
    sys.exit(_core.run_program([b"dyseg", *map(os.fsencode, sys.argv[1:])]))
