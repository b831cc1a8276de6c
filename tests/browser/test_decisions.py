import json

import pytest
from browser.console_workspace import CODE_CHANGE, PAYMENT, get_button, submit_dialog
from playwright.sync_api import expect

RATIONALE_FIELDS = {"Why did you change it?": "One shipment is missing"}


@pytest.fixture
def task_id(console_workspace):
    return console_workspace.request_review()


@pytest.fixture
def page(console_workspace, open_console, task_id):
    return open_console(console_workspace.ben, f"#/task/{task_id}")


def test_approval_includes_digest_and_page_shows_settlement(console_workspace, task_id, page):
    expect(page.locator(".artefact")).to_contain_text("Example Freight BV")
    get_button(page, "Approve").click()
    submit_dialog(page, "Approve", {"Note": "Checked", "Tags": "routine, freight"})

    [approval] = console_workspace.get_logged_params("decide.approve")
    assert (
        approval["approved_artefact_digest"]
        == console_workspace.describe_task(task_id)["artefact_digest"]
    )
    assert (approval["from"], approval["comment"]) == (console_workspace.ben.uri, "Checked")
    assert approval["tags"] == ["routine", "freight"]

    assert console_workspace.agent.call("task.claim", task_id=task_id)["artefact"] == PAYMENT
    console_workspace.agent.call("task.settle", task_id=task_id, result="paid")
    expect(page.get_by_text("Approved and carried out.")).to_be_visible()
    expect(page.locator(".timeline")).to_contain_text("ben@example.org approved")


def test_decision_retried_after_dropped_response_is_logged_once(console_workspace, page):
    dropped_responses = []

    def drop_first_response(route):
        if "decide.approve" in route.request.post_data and not dropped_responses:
            dropped_responses.append(route.fetch().json())
            route.abort()
        else:
            route.fallback()

    page.route("**/chap", drop_first_response)
    get_button(page, "Approve").click()
    submit_dialog(page, "Approve")
    assert dropped_responses[0]["result"]["state"] == "completed"
    assert len(console_workspace.get_logged_params("decide.approve")) == 1


def test_rejection_requires_reason(console_workspace, task_id, page):
    get_button(page, "Reject").click()
    page.get_by_label("Reason").fill("  ")
    get_button(page.get_by_role("dialog"), "Reject").click()
    expect(page.get_by_text("Please fill in")).to_be_visible()
    submit_dialog(page, "Reject", {"Reason": "Paid already"})
    task = console_workspace.describe_task(task_id)
    assert (task["outcome"], task["reason"]) == ("rejected", "Paid already")


def test_revised_artefact_is_shown_with_diff(console_workspace, task_id, page):
    get_button(page, "Ask for a revision").click()
    submit_dialog(page, "Send back", {"What should change?": "Too much"})
    assert console_workspace.describe_task(task_id)["outcome"] == "revise"

    console_workspace.agent.call(
        "task.complete", task_id=task_id, output={**PAYMENT, "amount": 3000}
    )
    get_button(page, "Show the new version").click()
    expect(page.locator(".changes del")).to_have_text("4820.5")
    expect(page.locator(".changes ins")).to_have_text("3000")
    get_button(page, "Approve").click()
    submit_dialog(page, "Approve")
    assert console_workspace.describe_task(task_id)["output"]["amount"] == 3000


def test_abstention_leaves_review_open_for_others(console_workspace, task_id, page):
    get_button(page, "Abstain").click()
    submit_dialog(page, "Abstain", {"Reason": "My cousin's firm"})
    expect(get_button(page, "Approve")).to_have_count(0)
    assert console_workspace.describe_task(task_id)["outcome"] == "pending"


def test_page_shows_unknown_condition_and_missing_reviewers(console_workspace, open_console):
    ana, ben = console_workspace.ana, console_workspace.ben
    rules = [{"when": "artefact.total < 100", "reviewers": [ben.uri]}, {"reviewers": [ana.uri]}]
    ana.call("workspace.set_policy", policy={"rules": rules})
    task_id = console_workspace.request_review()
    ana.call("workspace.evict", uri=ben.uri)
    page = open_console(ana, f"#/task/{task_id}")
    expect(page.get_by_text("artefact.total < 100")).to_be_visible()
    expect(page.get_by_text("Too few reviewers remain.")).to_be_visible()


def test_abstained_task_can_be_escalated(console_workspace, open_console):
    task_id = console_workspace.request_review(reviewers=console_workspace.ben.uri)
    page = open_console(console_workspace.ben, f"#/task/{task_id}")
    get_button(page, "Abstain").click()
    page.get_by_label("Why can you not decide?").select_option("conflict_of_interest")
    submit_dialog(page, "Abstain", {"Reason": "My cousin's firm"})
    [decision] = console_workspace.describe_task(task_id)["review"]["decisions"]
    assert (decision["kind"], decision["abstain_category"]) == ("abstain", "conflict_of_interest")
    expect(get_button(page, "Escalate")).to_be_visible()


def test_escalation_sends_same_artefact_to_selected_reviewers(console_workspace, task_id, page):
    get_button(page, "Escalate").click()
    page.get_by_label("cy@example.org").check()
    submit_dialog(page, "Escalate")
    successor = console_workspace.describe_task(
        console_workspace.describe_task(task_id)["superseded_by"]
    )
    assert successor["review"]["requested_to"] == [console_workspace.cy.uri]
    assert successor["pending_artefact"] == PAYMENT

    page.get_by_role("link", name="Open the task that replaced it").click()
    expect(page.locator(".reviewers li")).to_have_count(1)
    expect(get_button(page, "Approve")).to_have_count(0)


def test_approval_can_be_revoked(console_workspace, task_id, page):
    console_workspace.ana.call("decide.approve", task_id=task_id)
    get_button(page, "Take back the approval").click()
    submit_dialog(page, "Take back", {"Reason": "Wrong account"})
    assert console_workspace.describe_task(task_id)["outcome"] == "rejected"


def test_field_editor_preserves_value_types(console_workspace, task_id, page):
    get_button(page, "Edit").click()
    get_button(page, "Review changes").click()
    expect(page.get_by_text("You have not changed anything yet.")).to_be_visible()
    page.get_by_label("Amount").fill("3213.67")
    page.get_by_label("Invoice").fill("2292")
    page.get_by_label("Urgent").select_option("Yes")
    page.get_by_label("Memo").fill("Freight for November")
    get_button(page, "Add an item").click()
    page.get_by_label("Lines \u203a item 2 \u203a Price").fill("7")
    get_button(page, "Remove Lines \u203a item 1").click()
    get_button(page, "Review changes").click()
    expect(page.locator(".changes .text ins")).to_have_text(["2292", "November"])
    assert console_workspace.describe_task(task_id)["outcome"] == "pending"

    page.get_by_label("A substitution").check()
    submit_dialog(page, "Approve with changes", RATIONALE_FIELDS)
    assert console_workspace.describe_task(task_id)["output"] == {
        **PAYMENT,
        "amount": 3213.67,
        "invoice": "2292",
        "urgent": True,
        "memo": "Freight for November",
        "lines": [{"item": "", "price": 7}],
    }
    assert console_workspace.get_logged_params("decide.override")[0]["intent_preserved"] is False
    expect(page.locator(".artefact")).to_contain_text("3213.67")
    expect(get_button(page, "Show the new version")).to_have_count(0)


def test_json_editor_keeps_field_edits(console_workspace, task_id, page):
    get_button(page, "Edit").click()
    page.get_by_label("Amount").fill("10")
    get_button(page, "Edit as JSON").click()
    edited = json.loads(page.get_by_label("JSON").input_value())
    assert edited == {**PAYMENT, "amount": 10}
    del edited["urgent"]
    page.get_by_label("JSON").fill(json.dumps({**edited, "reference": None}))
    get_button(page, "Review changes").click()
    submit_dialog(page, "Approve with changes", RATIONALE_FIELDS)
    assert console_workspace.describe_task(task_id)["output"] == {**edited, "reference": None}


@pytest.mark.parametrize("text", ['{"amount": 9007199254740993}', '{"a": 1, "a": 2}', '{"a": ', ""])
def test_invalid_or_lossy_json_is_rejected(page, text):
    get_button(page, "Edit").click()
    get_button(page, "Edit as JSON").click()
    page.get_by_label("JSON").fill(text)
    get_button(page, "Review changes").click()
    expect(page.locator("form [role=alert] .notice, form textarea:invalid")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_only_editable_field_has_controls(console_workspace, open_console):
    task_id = console_workspace.request_review(
        {"tool": "pay", "arguments": {"amount": 500}}, editable="arguments"
    )
    page = open_console(console_workspace.ben, f"#/task/{task_id}")
    get_button(page, "Edit").click()
    page.get_by_role("textbox").fill("50")
    get_button(page, "Review changes").click()
    submit_dialog(page, "Approve with changes", RATIONALE_FIELDS)
    assert console_workspace.describe_task(task_id)["output"] == {
        "tool": "pay",
        "arguments": {"amount": 50},
    }


def test_string_artefact_can_be_edited(console_workspace, open_console):
    task_id = console_workspace.request_review("Dear Sam")
    page = open_console(console_workspace.ben, f"#/task/{task_id}")
    get_button(page, "Edit").click()
    page.get_by_label("Content").fill("Dear Sal")
    get_button(page, "Review changes").click()
    submit_dialog(page, "Approve with changes", RATIONALE_FIELDS)
    assert console_workspace.describe_task(task_id)["output"] == "Dear Sal"


def test_code_change_is_rendered_as_unified_diff(console_workspace, open_console):
    page = open_console(
        console_workspace.ben,
        f"#/task/{console_workspace.request_review(CODE_CHANGE, 'code_change')}",
    )
    expect(page.locator(".unified-diff .removed code")).to_have_text(["-    post()"])
    expect(page.locator(".unified-diff .added code")).to_have_text(
        ["+    retry(post)", "+++counter"]
    )
    expect(page.locator(".unified-diff .added .line-number:not(:empty)")).to_have_text(["8", "9"])


def test_keyboard_shortcuts_navigate_and_decide(console_workspace, open_console):
    first_task_id, second_task_id = (
        console_workspace.request_review(),
        console_workspace.request_review(kind="refund"),
    )
    page = open_console(console_workspace.ben)
    title = page.get_by_role("heading", level=1)
    for key in ["j", "j", "k", "Enter"]:
        page.keyboard.press(key)
    expect(title).to_have_text("Payment")
    page.keyboard.type("aare we sure")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert console_workspace.describe_task(first_task_id)["reason"] == "are we sure"

    page.keyboard.press("n")
    expect(title).to_have_text("Refund")
    page.keyboard.press("r")
    page.keyboard.press("Escape")
    page.keyboard.type("gl")
    expect(title).to_have_text("Log")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Next review")
    assert console_workspace.describe_task(second_task_id)["outcome"] == "pending"


def test_shortcut_and_theme_preferences_persist(page):
    get_button(page, "Account: ben@example.org").click()
    page.get_by_label("Theme").select_option("Dark")
    page.get_by_role("combobox", name="Keyboard shortcuts").select_option("Off")
    page.reload()
    expect(get_button(page, "Approve")).to_be_visible()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.keyboard.press("a")
    expect(page.get_by_role("dialog")).to_have_count(0)
