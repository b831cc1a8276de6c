"""The console in Chromium: the time from a click or navigation until the result is painted."""

import contextlib
import importlib
import shutil
from collections.abc import Iterator

from chap_coordinator import Gate, connect
from playwright.sync_api import Page, sync_playwright

from ..config import Metrics
from ..server_process import start_server
from ..workloads import AGENT, REVIEWER, WORKSPACE, JsonObject
from . import Measure

INBOX_PAGE_SIZE = 50

# Timed inside the page, because Playwright's polling for an element would add latency.
MEASURE_STEP_SCRIPT = """async ([step, selector]) => {
  const start = performance.now();
  const hasLabel = (button) => button.firstChild?.data === step;
  if (step.startsWith("#")) location.hash = step;
  else [...document.querySelectorAll("button")].find(hasLabel).click();
  await new Promise((resolve, reject) => {
    setTimeout(reject, 20000, new Error(`no element matched ${selector} within 20 s`));
    const checkSelector = () => document.querySelector(selector) && resolve(observer.disconnect());
    const observer = new MutationObserver(checkSelector);
    observer.observe(document, { subtree: true, childList: true, attributes: true });
    checkSelector();
  });
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now() - start;
}"""


def _measure_step(page: Page, step: str, selector: str) -> float:
    """`step` is a URL fragment or a button label. The step ends when `selector` matches."""
    return float(page.evaluate(MEASURE_STEP_SCRIPT, [step, selector]))


def _measure_review(page: Page, task_id: str) -> Metrics:
    times = {
        "console, the log": _measure_step(page, "#/log", ".entries li"),
        "console, a full inbox": _measure_step(page, "#/", ".rows li"),
        "console, a task": _measure_step(page, f"#/task/{task_id}", ".artefact"),
        "console, its editor": _measure_step(page, "Edit", "form textarea, form input"),
    }
    page.locator("form textarea, form input").first.evaluate(
        "control => control.value = control.value.replace(/\\d|$/, '9$&')"
    )
    return times | {"console, an edit's changes": _measure_step(page, "Review changes", ".changes")}


@contextlib.contextmanager
def start_console_job() -> Iterator[Measure]:
    # Imported on use, because `tests.support` imports pytest, which other groups do not need.
    flags = importlib.import_module("tests.support.chromium").CHROMIUM_FLAGS
    with start_server() as server, sync_playwright() as playwright:
        agent = connect(server.url, token=server.tokens[AGENT])
        gate, task_ids = Gate(agent, workspace=WORKSPACE, agent=AGENT), list[str]()
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = chromium.new_page()
        secret, headers = {"secret": server.tokens[REVIEWER]}, {"x-chap-console": "1"}
        page.request.post(server.url + "api/session", data=secret, headers=headers)

        def measure(artefact: JsonObject) -> Metrics:
            for _ in range(max(1, INBOX_PAGE_SIZE - len(task_ids))):
                task_ids.append(gate.request(artefact, kind="payment").task_id)
            page.goto("about:blank")
            page.goto(server.url + "#/account")
            page.get_by_role("heading", level=1).wait_for()
            return _measure_review(page, task_ids[-1])

        yield measure
