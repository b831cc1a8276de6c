"""Creates workspace state through the API, and drives the console's controls."""

from dataclasses import dataclass

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from support.server import Member

PAYMENT = {
    "amount": 4820.5,
    "invoice": "2291",
    "urgent": False,
    "memo": "Freight for December",
    "payee": {"name": "Example Freight BV"},
    "lines": [{"item": "Rotterdam to Lyon", "price": 1200}],
}
CODE_CHANGE = {
    "title": "Retry on a timeout",
    "diff": "--- a/bank.py\n+++ b/bank.py\n@@ -7,2 +7,3 @@\n def send():\n"
    "-    post()\n+    retry(post)\n+++counter\n",
}
PHONE_VIEWPORT = {"width": 360, "height": 740}
DISPLAY_OPTIONS = {
    "light-desktop": {"color_scheme": "light"},
    "dark-phone": {"color_scheme": "dark", "viewport": PHONE_VIEWPORT},
}


@dataclass
class ConsoleWorkspace:
    """The members of the test workspace. `ana` has the admin role."""

    ana: Member
    ben: Member
    cy: Member
    agent: Member

    def request_review(self, artefact=PAYMENT, kind="payment", **options):
        task_id = self.agent.call(
            "task.create",
            kind=kind,
            input={},
            assignee=self.agent.uri,
            review_required=True,
            **options,
        )["task_id"]
        self.agent.call("task.complete", task_id=task_id, output=artefact)
        return task_id

    def describe_task(self, task_id):
        return self.ana.call("task.describe", task_id=task_id)

    def get_logged_params(self, method):
        """Returns the parameters of every logged call of `method`."""
        entries = self.ana.call("audit.read", filter={"method": method})["entries"]
        return [entry["envelope"]["params"] for entry in entries]

    def require_two_approvals(self):
        self.ana.call("workspace.set_policy", policy={"rules": [{"rule": "quorum:2"}]})

    def create_claimed_task(self):
        task_id = self.request_review()
        self.ana.call("decide.approve", task_id=task_id)
        self.agent.call("task.claim", task_id=task_id)
        return task_id

    def ask_whisper(self, **options):
        defaults = {"question": "Which account?", "deadline_ms": 600_000, "default_if_lapsed": "a"}
        params = {"task_id": self.request_review(), "to": self.ana.uri, **defaults, **options}
        return self.agent.call("whisper.ask", **params)["whisper_id"]

    def propose_handoff(self):
        task = self.ben.call("task.create", kind="refund", input={}, assignee=self.ben.uri)
        tasks = [{"task_id": task["task_id"], "title": "Refund 58213", "next_action": "Call them"}]
        self.ben.call("handoff.propose", to=self.ana.uri, tasks=tasks, summary="My shift ends")
        return task["task_id"]

    def open_deliberation(self):
        voters = [self.ana.uri, self.ben.uri]
        result = self.agent.call(
            "deliberate.open", to=voters, rule="all_approve", question="Ship on Friday?"
        )
        return result["deliberation_id"]


def get_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def submit_dialog(page, button_name, fields=None):
    """Fills `fields` by label in the open dialog, submits it, and waits until it closes."""
    dialog = page.get_by_role("dialog")
    for label, text in (fields or {}).items():
        dialog.get_by_label(label).fill(text)
    get_button(dialog, button_name).click()
    expect(get_button(dialog, button_name)).to_have_count(0)


def fits_viewport_width(page):
    return page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")


def find_accessibility_violations(page):
    """Returns the axe-core violations of `page`, plus an item for horizontal overflow."""
    violations = Axe().run(page).response["violations"]
    summaries = [
        (violation["id"], violation["impact"], [node["target"] for node in violation["nodes"]])
        for violation in violations
    ]
    return summaries if fits_viewport_width(page) else [*summaries, "horizontal overflow"]
