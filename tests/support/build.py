"""Locates cargo's build outputs."""

import os

from . import ROOT, require_dependency

BUILD_DIR = ROOT / "target" / os.environ.get("CHAP_BUILD_DIR", "release")


def find_build_output(name):
    path = BUILD_DIR / name
    require_dependency(path.exists(), f"{path.relative_to(ROOT)} (build it, or set CHAP_BUILD_DIR)")
    return str(path)
