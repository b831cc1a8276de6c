"""Maturin's build backend, with the `chap` executable added to the wheel.

Maturin packs a library or an executable, not both. A Python entry point would cost each
coding-agent hook an interpreter's start.
"""

import argparse
import contextlib
import io
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import maturin  # type: ignore[import-untyped]

PROJECT_DIRECTORY = Path(__file__).resolve().parent
WORKSPACE_DIRECTORY = PROJECT_DIRECTORY.parent
SCRIPTS_DIRECTORY = PROJECT_DIRECTORY / "wheel-data" / "scripts"
Settings = Mapping[str, Any] | None


def run_cargo(*arguments: str) -> bytes:
    if not shutil.which("cargo"):
        raise SystemExit("Building chap-coordinator needs Rust: see https://rustup.rs")
    command = ["cargo", *arguments, "--locked"]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, cwd=PROJECT_DIRECTORY).stdout


@contextlib.contextmanager
def enter_project() -> Iterator[None]:
    """Maturin reads the working directory, which in a source archive is the workspace's root."""
    SCRIPTS_DIRECTORY.mkdir(parents=True, exist_ok=True)
    # `license-files` may not reach above the project, and a link would not survive Windows.
    shutil.copyfile(WORKSPACE_DIRECTORY / "LICENSE", PROJECT_DIRECTORY / "LICENSE")
    previous_directory = Path.cwd()
    os.chdir(PROJECT_DIRECTORY)
    try:
        yield
    finally:
        os.chdir(previous_directory)


def stage_command(settings: Settings) -> None:
    """Builds `chap` for the profile and target that maturin is given."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--profile", default="release")
    parser.add_argument("--target")
    options, _ = parser.parse_known_args(maturin.get_maturin_pep517_args(settings))
    flags = [f"--{name}={value}" for name, value in vars(options).items() if value]
    stdout = run_cargo(
        "build", "-p", "chap-cli", "--message-format=json-render-diagnostics", *flags
    )
    executables = (json.loads(line).get("executable") for line in stdout.splitlines())
    shutil.rmtree(SCRIPTS_DIRECTORY, ignore_errors=True)
    SCRIPTS_DIRECTORY.mkdir(parents=True)
    shutil.copy(next(filter(None, executables)), SCRIPTS_DIRECTORY)


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    stage_command(config_settings)
    output_directory = os.path.abspath(wheel_directory)
    with enter_project():
        return str(maturin.build_wheel(output_directory, config_settings))


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    stage_command(config_settings)
    output_directory = os.path.abspath(wheel_directory)
    with enter_project():
        return str(maturin.build_editable(output_directory, config_settings))


def list_source_files() -> list[Path]:
    """Every crate of the workspace, since the lock file is valid only for all of them."""
    paths = {WORKSPACE_DIRECTORY / name for name in ("Cargo.toml", "Cargo.lock", "LICENSE")}
    paths |= {
        PROJECT_DIRECTORY / "backend.py",
        PROJECT_DIRECTORY / "pyproject.toml",
        *WORKSPACE_DIRECTORY.glob(".cargo/config.toml"),
    }
    for pattern in ("*.py", "*.pyi", "py.typed"):
        paths.update((PROJECT_DIRECTORY / "python").rglob(pattern))
    for crate in json.loads(run_cargo("metadata", "--no-deps", "--format-version=1"))["packages"]:
        manifest = Path(crate["manifest_path"])
        paths |= {manifest, *(Path(target["src_path"]) for target in crate["targets"])}
        for directory in ("src", "assets"):
            paths.update(filter(Path.is_file, (manifest.parent / directory).rglob("*")))
    return sorted(paths)


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    """The checkout's layout. Maturin's own archive drops crates that the library does not use."""
    files = {
        path.relative_to(WORKSPACE_DIRECTORY).as_posix(): path.read_bytes()
        for path in list_source_files()
    }
    files["pyproject.toml"] = files[f"{PROJECT_DIRECTORY.name}/pyproject.toml"].replace(
        b'backend-path = ["."]', f'backend-path = ["{PROJECT_DIRECTORY.name}"]'.encode()
    )
    with tempfile.TemporaryDirectory() as temp_directory, enter_project():
        dist_info = Path(
            temp_directory, maturin.prepare_metadata_for_build_wheel(temp_directory, {})
        )
        files["PKG-INFO"] = (dist_info / "METADATA").read_bytes()

    path = Path(sdist_directory, f"{dist_info.stem}.tar.gz")
    with tarfile.open(path, "w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"{dist_info.stem}/{name}")
            member.size = len(content)
            member.mtime = int(os.environ.get("SOURCE_DATE_EPOCH", time.time()))
            archive.addfile(member, io.BytesIO(content))
    return path.name
