"""Fetches the reference's packages into `.cache/`, separately from the packages under test."""

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from support import ROOT, require_dependency

CACHE_DIRECTORY = ROOT / ".cache" / "published"


def fetch_source_archive(name, version):
    """Returns the directory of an unpacked source archive."""

    def fetch(temp_directory):
        _run_pip(
            "download", f"--no-binary={name}", f"--dest={temp_directory}", f"{name}=={version}"
        )
        [archive] = temp_directory.glob("*.tar.gz")
        with tarfile.open(archive) as contents:
            contents.extractall(temp_directory, filter="data")
        return temp_directory / archive.name.removesuffix(".tar.gz")

    return _get_cached(f"{name}-{version}-source", fetch)


def fetch_release(name, version):
    """Returns a directory to put on `PYTHONPATH`."""

    def fetch(temp_directory):
        _run_pip("install", f"--target={temp_directory / 'site'}", f"{name}=={version}")
        return temp_directory / "site"

    return _get_cached(f"{name}-{version}", fetch)


def _get_cached(name, fetch):
    if not (CACHE_DIRECTORY / name).exists():
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE_DIRECTORY) as temp_directory:
            fetch(Path(temp_directory)).rename(CACHE_DIRECTORY / name)
    return CACHE_DIRECTORY / name


def _run_pip(command, *arguments):
    # Their dependency, the reference coordinator, would shadow ours.
    command_line = [sys.executable, "-m", "pip", command, "--quiet", "--no-deps", *arguments]
    process_result = subprocess.run(command_line, capture_output=True, text=True)
    require_dependency(
        process_result.returncode == 0,
        f"{arguments[-1]} from PyPI ({process_result.stderr[-300:]})",
    )
