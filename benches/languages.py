"""Commands and input for the Rust, Kotlin and Ruby probes."""

import json
import os
import re
from functools import cache, partial

from .implementations import ROOT, run_command
from .measurement import CACHE_DIR
from .workloads import AGENT, REVIEWER, SHAPES, build_envelope, build_sign_off_calls

PROBES_DIR = ROOT / "benches" / "probes"
BUILD_DIR = ROOT / "target" / os.environ.get("CHAP_BUILD_DIR", "release")
RUST_EXAMPLES_DIR = BUILD_DIR / "examples"
CLASSPATH = os.environ.get("CHAP_JARS", "/usr/share/java/jna.jar")
UNIFFI_LANGUAGES = ("Kotlin", "Ruby")


@cache
def build_uniffi_command(language: str, probe: str) -> list[object]:
    """Generates the bindings and returns the command for `probe`, a PascalCase name."""
    output_directory = CACHE_DIR / "uniffi" / probe
    generate_command = [
        "env",
        f"CLASSPATH={CLASSPATH}",
        ROOT / "bindings-uniffi" / "generate.sh",
        BUILD_DIR,
    ]
    if language == "Kotlin":
        run_command(
            *generate_command, "kotlin", output_directory, PROBES_DIR / "uniffi" / f"{probe}.kt"
        )
        return [
            "java",
            f"-Djna.library.path={output_directory}",
            "-cp",
            f"{output_directory}/chap.jar:{CLASSPATH}",
            f"{probe}Kt",
        ]
    run_command(*generate_command, "ruby", output_directory)
    script = PROBES_DIR / "uniffi" / (re.sub(r"\B([A-Z])", r"_\1", probe).lower() + ".rb")
    return ["env", f"LD_LIBRARY_PATH={output_directory}", "ruby", "-I", output_directory, script]


def build_sign_off_script(shape: str, sort_keys: bool = False) -> str:
    """Returns one call per line: the setup calls, an empty line, then one sign-off.

    TASK_ID is a placeholder for the id that `task.create` returns. The calls are pre-serialised, so
    no JSON library is timed.
    """
    setup = [
        build_envelope(REVIEWER, "workspace.create"),
        build_envelope(REVIEWER, "participant.join", type="human", role="reviewer"),
        build_envelope(AGENT, "participant.join", type="agent", role="drafter"),
    ]
    serialize = partial(json.dumps, ensure_ascii=False, separators=(",", ":"), sort_keys=sort_keys)
    sections = (setup, build_sign_off_calls(SHAPES[shape](0), "TASK_ID"))
    return "\n\n".join("\n".join(map(serialize, section)) for section in sections)
