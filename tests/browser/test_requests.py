import pytest
from browser.console_workspace import get_button, submit_dialog
from playwright.sync_api import expect


@pytest.fixture
def page(console_workspace, open_console):
    return open_console(console_workspace.ana, "#/requests")


def test_whisper_is_answered_with_option(console_workspace, page):
    console_workspace.ask_whisper(to=console_workspace.ben.uri, question="Not for Ana")
    whisper_id = console_workspace.ask_whisper(
        options=[{"id": "a", "label": "Main"}, {"id": 2, "label": "Savings"}]
    )
    expect(page.get_by_role("article")).to_contain_text("If nobody answers in time: Main")
    expect(page.get_by_role("link", name="Requests")).to_have_text("Requests1")
    get_button(page, "Savings").click()
    expect(page.get_by_text("Nothing else waits for you")).to_be_visible()
    assert (
        console_workspace.ana.call("whisper.describe", whisper_id=whisper_id)["answer_option"] == 2
    )


def test_whisper_is_answered_with_free_text(console_workspace, page):
    whisper_id = console_workspace.ask_whisper()
    get_button(page, "Answer").click()
    submit_dialog(page, "Answer", {"Your answer": "The Dutch one"})
    assert (
        console_workspace.ana.call("whisper.describe", whisper_id=whisper_id)["answer_text"]
        == "The Dutch one"
    )


def test_handoff_is_accepted_or_declined(console_workspace, page):
    accepted_task_id = console_workspace.propose_handoff()
    get_button(page, "Take it over").click()
    expect(page.get_by_role("article")).to_have_count(0)
    assert (
        console_workspace.describe_task(accepted_task_id)["assignee"] == console_workspace.ana.uri
    )

    declined_task_id = console_workspace.propose_handoff()
    get_button(page, "Decline").click()
    submit_dialog(page, "Decline", {"Reason": "On leave"})
    assert (
        console_workspace.describe_task(declined_task_id)["assignee"] == console_workspace.ben.uri
    )
    assert console_workspace.get_logged_params("handoff.decline")[0]["reason"] == "On leave"


def test_deliberation_accepts_comment_vote_and_close(console_workspace, page):
    deliberation_id = console_workspace.open_deliberation()
    get_button(page, "Comment").click()
    submit_dialog(page, "Comment", {"Your comment": "Who is on call?"})
    expect(page.get_by_role("article")).to_contain_text("Who is on call?")
    get_button(page, "Vote").click()
    page.get_by_label("Yes").check()
    submit_dialog(page, "Vote")
    expect(page.get_by_role("article")).to_contain_text("1 of 2 voted")

    console_workspace.ben.call("deliberate.vote", deliberation_id=deliberation_id, vote="yea")
    get_button(page, "Close the vote").click()
    submit_dialog(page, "Close and count")
    expect(page.get_by_text("The vote is closed: approved.")).to_be_visible()


def test_unsettled_claim_is_resolved(console_workspace, page):
    task_id = console_workspace.create_claimed_task()
    get_button(page, "Record what happened").click()
    page.get_by_label("No, it did not").check()
    submit_dialog(page, "Record", {"How do you know?": "Not on the statement"})
    settlement = console_workspace.describe_task(task_id)["claim"]["settlement"]
    assert (settlement["succeeded"], settlement["by"]) == (False, console_workspace.ana.uri)
