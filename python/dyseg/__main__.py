"""The `dyseg` command, which is the C++ program."""

import os
import sys
from pathlib import Path


def main() -> None:
    program = str(Path(__file__).parent / "bin" / "dyseg")
    os.execve(program, [program, *sys.argv[1:]], {"DYSEG_PYTHON": sys.executable, **os.environ})


if __name__ == "__main__":
    main()
