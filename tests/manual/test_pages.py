"""Checks that apply to every documentation page."""

import re

import pytest
from support import ROOT
from support.doc_examples import FENCED_BLOCK_PATTERN, list_fenced_blocks

PAGE_GLOBS = ("*.md", "docs/*.md", "examples/*/README.md")
PAGES = sorted(
    path.relative_to(ROOT).as_posix() for pattern in PAGE_GLOBS for path in ROOT.glob(pattern)
)

TESTED_BLOCKS = {
    "README.md": {
        "tests/install/test_routes.py": "sh",
        "tests/manual/test_readme.py": "python sh python",
    },
    "docs/a2a.md": {"tests/agents/test_manual.py": "python"},
    "docs/adapters.md": {
        "tests/manual/test_guides.py": "python python python python",
        "adapters/ai-sdk/test/tools.test.mjs": "js",
    },
    "docs/capability-host.md": {
        "adapters/capability-host/tests/test_published_examples.py": "python json python python sh",
        "bindings-node/test/host.test.mjs": "js",
    },
    "docs/compatibility.md": {"tests/manual/test_guides.py": "python sh"},
    "docs/deploy.md": {"tests/cluster/test_manual.py": "sh sh python sh sh sh"},
    "docs/gate.md": {"tests/manual/test_guides.py": "python python python"},
    "docs/hooks.md": {"tests/hooks/test_manual.py": "sh json sh sh sh"},
    "docs/identity.md": {"tests/proof/test_manual.py": "sh python text json"},
    "docs/install.md": {"tests/install/test_routes.py": "sh sh"},
    "docs/mcp.md": {"tests/agents/test_manual.py": "json json toml json"},
    "docs/node.md": {
        "tests/install/test_routes.py": "sh",
        "bindings-node/test/package.test.mjs": "js js js",
    },
    "docs/policy.md": {"tests/manual/test_guides.py": "json python"},
    "docs/proofs.md": {"tests/proof/test_manual.py": "python sh sh python sh sh text"},
    "docs/server.md": {
        "tests/server/test_manual.py": "sh python sh sh",
        "tests/server/test_webhooks.py": "json",
    },
    "docs/uniffi.md": {
        "tests/install/test_routes.py": "sh",
        "tests/languages/test_manual.py": "sh sh sh",
    },
}
"""For each page, the tests that run its blocks, and those blocks' languages."""

UNTESTED_BLOCKS = {"docs/architecture.md": {"a diagram": "text"}}


@pytest.mark.parametrize("page", sorted({*PAGES, *TESTED_BLOCKS, *UNTESTED_BLOCKS}))
def test_every_code_block_is_registered(page):
    registered_blocks = TESTED_BLOCKS.get(page, {}) | UNTESTED_BLOCKS.get(page, {})
    languages = sorted(language for language, _ in list_fenced_blocks(page))
    failure_message = (
        "run the block in a test and add it to TESTED_BLOCKS, or give a reason in UNTESTED_BLOCKS"
    )
    assert languages == sorted(" ".join(registered_blocks.values()).split()), failure_message
    assert [
        test for test in TESTED_BLOCKS.get(page, {}) if page not in (ROOT / test).read_text()
    ] == []
    prose = FENCED_BLOCK_PATTERN.sub("", (ROOT / page).read_text("utf-8"))
    assert re.findall(r"```.*|\n\n {4}.*", prose) == [], "only a closed fence is read as a block"


@pytest.mark.parametrize("page", PAGES)
def test_relative_link_targets_exist(page):
    path = ROOT / page
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", path.read_text("utf-8"))
    assert [target for target in targets if not (path.parent / target).exists()] == []
