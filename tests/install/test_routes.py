"""Each installation method, followed by the approval flow. These tests compile Rust."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import CHAP, ROOT, find_program
from support.doc_examples import list_code_blocks

pytestmark = pytest.mark.timeout(3600)

AGENTS_DIRECTORY = Path(__file__).with_name("agents")
ELF_MAGIC, MACH_O_MAGIC = b"\x7fELF", b"\xcf\xfa\xed\xfe"
DEMO_COMMAND, PIP_COMMAND, TEST_COMMAND = (
    shlex.split(line, True) for line in list_code_blocks("README.md", "sh")[0].splitlines()
)
LICENSE = (ROOT / "LICENSE").read_bytes()
CARGO_SCRIPT, NPM_SCRIPT = list_code_blocks("docs/install.md", "sh")


def find_python(version):
    """Searches pyenv, then PATH: a pyenv shim fails unless `version` is selected."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    candidates = [*pyenv.glob(f"versions/{version}.*/bin/python"), shutil.which(f"python{version}")]
    for python in filter(None, candidates):
        if subprocess.run([python, "-c", "import ensurepip"], capture_output=True).returncode == 0:
            return python
    return find_program(f"python{version}")


@pytest.fixture(scope="module")
def wheel(build_distribution):
    return build_distribution("wheel")


@pytest.fixture
def check_pip_install(run_command, check_approval_flow, tmp_path):
    def check_install(*requirement, python=sys.executable, cwd=tmp_path):
        bin_directory = tmp_path / "venv" / "bin"
        run_command(python, "-m", "venv", "--without-pip", bin_directory.parent)
        pip = [sys.executable, "-m", "pip", "--python", bin_directory / "python"]
        run_command(*pip, "install", "--no-cache-dir", *requirement, cwd=cwd)
        assert (bin_directory / "chap").read_bytes()[:4] in (ELF_MAGIC, MACH_O_MAGIC)
        (license_path,) = bin_directory.parent.glob(
            "lib/*/*/chap_coordinator-*.dist-info/licenses/LICENSE"
        )
        assert license_path.read_bytes() == LICENSE
        agent = shutil.copy(AGENTS_DIRECTORY / "agent.py", tmp_path)
        check_approval_flow([bin_directory / "python", agent], bin_directory / "chap")
        version = run_command(bin_directory / "chap", "--version")
        assert (
            run_command(bin_directory / "python", "-m", "chap_coordinator", "--version") == version
        )

    return check_install


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14"])
def test_wheel_installs_on_each_python_version(version, wheel, check_pip_install):
    assert "-cp310-abi3-" in wheel.name
    check_pip_install("--no-index", wheel, python=find_python(version))


@pytest.mark.parametrize("version", ["3.10", "3.14"])
def test_gate_and_adapter_tests_pass_on_python(version, wheel, run_command, tmp_path):
    python = tmp_path / "venv" / "bin" / "python"
    run_command(find_python(version), "-m", "venv", "--without-pip", tmp_path / "venv")
    pip_install = [sys.executable, "-m", "pip", "--python", python, "install", "--no-compile"]
    requirements = [f"-r{ROOT}/requirements/{name}.txt" for name in ("adapters", "host", "pytest")]
    run_command(*pip_install, wheel, *requirements)
    adapters = [path.parent for path in ROOT.glob("adapters/*/pyproject.toml")]
    run_command(*pip_install, "--no-deps", *(f"-e{path}" for path in adapters))
    # The other gate tests exercise the native module, which is the same on every version.
    test_paths = [*ROOT.glob("tests/gate/test_guard*.py"), "tests/gate/test_values.py"]
    test_paths += ["tests/python", *(path / "tests" for path in adapters)]
    run_command(
        python,
        "-m",
        "pytest",
        "-q",
        "-k",
        "not across_random_restores",
        *test_paths,
        cwd=ROOT,
    )


def test_pip_installs_the_checkout(repository, check_pip_install):
    find_program("cargo")
    assert PIP_COMMAND[:2] == ["pip", "install"]
    check_pip_install(*PIP_COMMAND[2:], cwd=repository)


def test_pip_installs_the_sdist(build_distribution, check_pip_install):
    check_pip_install(build_distribution("sdist"))


def test_pip_installs_from_a_git_url(repository, check_pip_install):
    find_program("cargo")
    check_pip_install(f"git+{repository.as_uri()}#subdirectory=bindings-python")


def test_cargo_installs_the_command_from_a_git_url(
    repository, profile, run_command, check_approval_flow, tmp_path
):
    find_program("cargo")
    options = ["--profile", profile, "--root", tmp_path]
    run_command("sh", "-ec", f'{CARGO_SCRIPT.strip()} "$@"', "sh", *options, cwd=repository)
    check_approval_flow([sys.executable, AGENTS_DIRECTORY / "agent.py"], tmp_path / "bin" / "chap")


def test_npm_installs_the_packed_tarball(repository, run_command, check_approval_flow, tmp_path):
    find_program("cargo")
    npm, package = find_program("npm"), repository / "bindings-node"
    assert list_code_blocks("docs/node.md", "sh") == [NPM_SCRIPT]
    run_command("sh", "-ec", NPM_SCRIPT, cwd=repository)
    (tmp_path / "package.json").write_text("{}")
    run_command(npm, "install", "--offline", "--no-audit", *package.glob("*.tgz"))
    assert (tmp_path / "node_modules" / "chap-coordinator" / "LICENSE").read_bytes() == LICENSE
    check_approval_flow(["node", shutil.copy(AGENTS_DIRECTORY / "agent.mjs", tmp_path)], CHAP)
    assert run_command("node", "-p", "typeof require('chap-coordinator').Gate") == "function\n"


def test_cargo_builds_the_uniffi_library_and_its_generator(repository, profile, run_command):
    find_program("cargo")
    command = list_code_blocks("docs/uniffi.md", "sh")[0].replace(
        "--release", f"--profile {profile}"
    )
    output = run_command(*command.split(), "--message-format=json", cwd=repository)
    assert "/libchap_uniffi." in output and '/uniffi-bindgen"' in output


def test_make_demo_prints_a_link_to_the_console(repository, env, tmp_path):
    find_program("cargo")
    # Stub the URL openers, so that no browser starts.
    for opener in ("xdg-open", "open"):
        (tmp_path / opener).symlink_to(find_program("true"))
    env["PATH"] = f"{tmp_path}{os.pathsep}{env['PATH']}"
    options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(DEMO_COMMAND, cwd=repository, env=env, **options) as demo:
        try:
            assert any("/#link=" in line for line in demo.stdout)
        finally:
            os.killpg(demo.pid, signal.SIGTERM)


def test_ci_runs_the_readme_test_command():
    make, *targets = (ROOT / ".ci" / "run").read_text().splitlines()[-1].split()
    assert TEST_COMMAND in [[make, target] for target in targets]
