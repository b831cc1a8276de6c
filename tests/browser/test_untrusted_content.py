"""Agent-supplied content must not execute, hide text or break the layout."""

import pytest
from browser.console_workspace import PHONE_VIEWPORT, fits_viewport_width, get_button, submit_dialog
from playwright.sync_api import expect

MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script><a href="#x">pay</a>'
HIDDEN_CHARACTERS = (
    "\u202e\u2066\u200b\u200d\u00ad\u2028\ufeff\u3164\u2800\x1b\r\x00\U000e0041\ufe0f"
)


def open_review(console_workspace, open_console, artefact, **options):
    task_id = console_workspace.request_review(artefact)
    return task_id, open_console(console_workspace.ben, f"#/task/{task_id}", **options)


def test_markup_is_escaped_on_every_page(server, console_workspace, open_console):
    untrusted_text = MARKUP + "\u202e"
    task_id = console_workspace.request_review(
        {untrusted_text: untrusted_text}, kind=untrusted_text
    )
    console_workspace.ben.call(
        "decide.reject", task_id=task_id, comment=untrusted_text, tags=[untrusted_text]
    )
    console_workspace.ask_whisper(
        question=untrusted_text, options=[{"id": 1, "label": untrusted_text}, None, "odd"]
    )
    for fragment in ["#/?view=all", f"#/task/{task_id}", "#/requests", "#/log", "#/insights"]:
        page = open_console(console_workspace.ana, fragment)
        main = page.get_by_role("main")
        expect(main).to_contain_text(MARKUP)
        expect(main.locator("img, script, a[href='#x']")).to_have_count(0)
        assert "\u202e" not in main.text_content() + page.title()
        assert page.evaluate("() => window.ran") is None
        page.close()


def test_hidden_characters_are_replaced_by_code_points(console_workspace, open_console):
    _, page = open_review(console_workspace, open_console, {"to": "x".join(HIDDEN_CHARACTERS)})
    code_points = [f"U+{ord(character):04X}" for character in HIDDEN_CHARACTERS]
    expect(page.locator(".artefact mark")).to_have_text(code_points)
    expect(page.get_by_text("invisible or that reorder text")).to_be_visible()
    get_button(page, "Show as JSON").click()
    assert not set(HIDDEN_CHARACTERS) & set(page.locator(".artefact").text_content())


def test_rtl_cjk_and_emoji_text_is_not_marked(console_workspace, open_console):
    text = "שלום\tمرحبا\r\n日本語 ❤️ 👩‍💻 👩🏽‍💻 café"  # noqa: RUF001
    _, page = open_review(console_workspace, open_console, {"body": text})
    expect(page.locator(".artefact")).to_contain_text("café")
    expect(page.locator("mark")).to_have_count(0)


def test_distinct_keys_have_distinct_labels(console_workspace, open_console):
    _, page = open_review(
        console_workspace, open_console, {"pay_to": 1, "Pay to": 2, "pay_to ": 3, "pay_to\u200b": 4}
    )
    labels = page.locator(".artefact dt").all_inner_texts()
    assert len(set(labels)) == 4


def test_edit_preserves_edge_case_keys_and_values(console_workspace, open_console):
    edge_cases = {
        "__proto__": {"polluted": True},
        "constructor": "x",
        "a/b~c": "line\r\nline\rline\u202e",
        "": [None, [], {}, 1e-7, 9007199254740991, "  "],
    }
    task_id, page = open_review(console_workspace, open_console, {**edge_cases, "amount": 1})
    expect(page.locator(".artefact")).to_contain_text("__proto__")
    get_button(page, "Edit").click()
    page.get_by_label("Amount").fill("2")
    get_button(page, "Review changes").click()
    expect(page.locator(".changes > li")).to_have_count(1)
    submit_dialog(page, "Approve with changes", {"Why did you change it?": "Two"})
    assert console_workspace.describe_task(task_id)["output"] == {**edge_cases, "amount": 2}
    assert page.evaluate("() => ({}).polluted") is None


def build_nested_object(depth):
    return {"level": build_nested_object(depth - 1)} if depth else "the bottom"


def test_deeply_nested_value_is_fully_rendered(console_workspace, open_console):
    _, page = open_review(
        console_workspace, open_console, build_nested_object(55), viewport=PHONE_VIEWPORT
    )
    expect(page.locator(".artefact")).to_contain_text("the bottom")
    assert fits_viewport_width(page)


@pytest.mark.parametrize(
    "large_value",
    ["W" * 400_000, list(range(60_000)), "a\u200b" * 100_000, {"k" * 300_000: 1, "z": 2}],
    ids=["text", "list", "hidden", "key"],
)
def test_large_value_is_truncated_with_warning(console_workspace, open_console, large_value):
    _, page = open_review(
        console_workspace, open_console, {"value": large_value}, viewport=PHONE_VIEWPORT
    )
    artefact = page.locator(".artefact")
    assert artefact.locator("*").count() < 5000
    assert len(artefact.text_content()) < 50_000
    assert fits_viewport_width(page)
    get_button(page, "Approve").click()
    expect(page.get_by_role("dialog")).to_contain_text("still folded away")


def test_show_more_renders_remaining_text(console_workspace, open_console):
    text = "a" + "😀" * 4000 + "the end"
    _, page = open_review(console_workspace, open_console, text)
    page.get_by_role("button", name="Show more").click()
    assert page.locator(".artefact").text_content() == text
