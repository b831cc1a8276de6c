"""Extracts and runs the code blocks of the README and the guides."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

from . import CHAP, ROOT
from .server import Server

DEFAULT_SERVER_URL = "http://127.0.0.1:8790"
PATH = f"{Path(CHAP).parent}{os.pathsep}{os.environ['PATH']}"
FENCED_BLOCK_PATTERN = re.compile(r"(?ms)^[ >]*(`{3,}|~{3,})([^\n]*)\n(.*?)^[ >]*\1$")
INTERPRETERS = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}


def list_fenced_blocks(page):
    """Returns each block's language and code, in order. `page` is relative to `ROOT`."""
    return [groups[1:] for groups in FENCED_BLOCK_PATTERN.findall((ROOT / page).read_text("utf-8"))]


def list_code_blocks(page, language):
    return [code for block_language, code in list_fenced_blocks(page) if block_language == language]


class DocExampleRunner(contextlib.ExitStack):
    """Runs blocks in `directory`. Use as a context manager if a block ends in `chap serve`."""

    def __init__(self, directory, **env):
        super().__init__()
        inherited_env = {name: value for name, value in os.environ.items() if name[:5] != "CHAP_"}
        self.directory, self.server = directory, None
        self.env = {**inherited_env, "PATH": PATH, **env}

    def start(self, language, code, **options):
        command = [*INTERPRETERS[language], code]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen(command, cwd=self.directory, env=self.env, **pipes, **options)

    def run(self, language, code, stdin=""):
        """Returns the block's stdout. A server that it starts uses a free port until exit."""
        code, _, serve_arguments = code.partition("chap serve --db ")
        with self.start(
            language, code.replace(DEFAULT_SERVER_URL, self._get_server_url())
        ) as process:
            try:
                output, _ = process.communicate(stdin, timeout=240)
            finally:
                process.kill()
        assert process.returncode == 0, code + output
        if serve_arguments:
            self._start_server(re.sub(r"--listen \S+", "", serve_arguments))
        return output

    def run_page(self, page):
        """Runs the page's shell and Python blocks, each in a separate process."""
        return "".join(
            self.run(*block) for block in list_fenced_blocks(page) if block[0] in INTERPRETERS
        )

    def _get_server_url(self):
        return self.server.url if self.server else DEFAULT_SERVER_URL

    def _start_server(self, serve_arguments):
        db, *options = self.run("sh", f"printf '%s\\n' {serve_arguments}").splitlines()
        self.server = self.enter_context(Server(db if "://" in db else self.directory / db))
        # With `--public-url` a server does not print its port, so it first runs without options.
        if options:
            self.server.arguments += options
            self.server.restart()
