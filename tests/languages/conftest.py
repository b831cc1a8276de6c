"""Each language's fixture maps a program name to the command that runs it."""

import os
import subprocess
from pathlib import Path

import pytest
from support import ROOT, find_program, require_dependency
from support.build import BUILD_DIR, find_build_output

EXAMPLES = ROOT / "bindings-uniffi" / "examples"
RUNNERS = Path(__file__).with_name("runners")
JARS = os.environ.get("CHAP_JARS", "/usr/share/java/jna.jar:/usr/share/java/gson.jar")


@pytest.fixture(scope="session")
def generate_bindings(tmp_path_factory):
    find_build_output("uniffi-bindgen")

    def generate(language, *sources):
        output_directory = tmp_path_factory.mktemp(language)
        script = ROOT / "bindings-uniffi" / "generate.sh"
        command = [script, BUILD_DIR, language, output_directory, *sources]
        subprocess.run(command, check=True, env={**os.environ, "CLASSPATH": JARS})
        return output_directory

    return generate


@pytest.fixture(scope="session")
def kotlin(generate_bindings):
    find_program("kotlinc")
    for jar in JARS.split(":"):
        require_dependency(Path(jar).exists(), f"{jar} (or set CHAP_JARS)")
    output_directory = generate_bindings("kotlin", EXAMPLES / "SignOff.kt", RUNNERS / "Scenario.kt")
    java = [
        find_program("java"),
        "-cp",
        f"{output_directory}/chap.jar:{JARS}",
        f"-Djna.library.path={output_directory}",
    ]
    java += ["-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8"]
    return {"sign_off": [*java, "SignOffKt"], "scenario": [*java, "ScenarioKt"]}


@pytest.fixture(scope="session")
def ruby(generate_bindings):
    require_dependency(
        subprocess.run([find_program("ruby"), "-rffi", "-e", ""]).returncode == 0, "Ruby's ffi"
    )
    output_directory = generate_bindings("ruby")
    ruby = ["env", f"LD_LIBRARY_PATH={output_directory}", "ruby", "-I", output_directory]
    return {
        "sign_off": [*ruby, EXAMPLES / "sign_off.rb"],
        "scenario": [*ruby, RUNNERS / "scenario.rb"],
        "inline": [*ruby, "-rchap", "-rjson", "-e"],
    }


@pytest.fixture
def node():
    return {"scenario": [find_program("node"), RUNNERS / "scenario.cjs"]}


@pytest.fixture
def rust():
    return {"scenario": [find_build_output("examples/scenario")]}
