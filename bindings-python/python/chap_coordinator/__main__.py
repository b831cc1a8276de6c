"""Runs the `chap` command that came with this package, wherever PATH points."""

import os
import sys
import sysconfig
from importlib import metadata
from pathlib import Path
from typing import NoReturn


def find_command_path() -> Path:
    try:
        installed = metadata.files("chap-coordinator") or []
    except metadata.PackageNotFoundError:
        installed = []
    paths = (Path(file.locate()) for file in installed if file.name in ("chap", "chap.exe"))
    return next(paths, Path(sysconfig.get_path("scripts"), "chap")).resolve()


def main() -> NoReturn:
    os.execv(find_command_path(), ["chap", *sys.argv[1:]])


if __name__ == "__main__":
    main()
