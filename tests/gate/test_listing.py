import pytest
from chap_coordinator import CoordinatorError, content_hash
from support.embedded_workspace import ADMIN, ANA, BEN, HELPER, PAYER, PAYMENT


def list_task_ids(embedded_workspace, **filters):
    """Returns the task ids from every page of `task.list` with `filters`."""
    task_ids, cursor = [], {}
    while True:
        page = embedded_workspace.call(ADMIN, "task.list", limit=2, **filters, **cursor)
        assert len(page["tasks"]) <= 2
        task_ids += [task["id"] for task in page["tasks"]]
        if page.get("next_cursor") is None:
            return task_ids
        cursor = {"cursor": page["next_cursor"]}


def test_filters_combine_and_pagination_returns_each_task_once(embedded_workspace):
    task_ids = [
        embedded_workspace.request(
            index, kind=["transfer", "refund"][index % 2], reviewers=[ANA, BEN, BEN][index % 3]
        ).task_id
        for index in range(9)
    ]
    embedded_workspace.approve(task_ids[0], ANA)
    assert (
        list_task_ids(embedded_workspace)
        == list_task_ids(embedded_workspace, assignee=PAYER)
        == task_ids
    )
    assert list_task_ids(embedded_workspace, newest_first=True) == task_ids[::-1]
    assert list_task_ids(embedded_workspace, assignee=HELPER) == []
    assert list_task_ids(embedded_workspace, state="completed") == task_ids[:1]
    assert list_task_ids(embedded_workspace, open=True) == task_ids[1:]
    assert list_task_ids(embedded_workspace, kind="refund") == task_ids[1::2]
    assert list_task_ids(embedded_workspace, reviewer=ANA) == [task_ids[3], task_ids[6]]
    assert list_task_ids(embedded_workspace, reviewer=BEN, kind="transfer", newest_first=True) == [
        task_ids[8],
        task_ids[4],
        task_ids[2],
    ]


def test_reviewer_filter_omits_tasks_that_the_reviewer_approved(open_workspace):
    embedded_workspace = open_workspace(review_rule="quorum:2")
    task_id = embedded_workspace.request().task_id
    embedded_workspace.approve(task_id, ANA)
    assert (
        list_task_ids(embedded_workspace, reviewer=ANA),
        list_task_ids(embedded_workspace, reviewer=BEN),
    ) == (
        [],
        [task_id],
    )
    assert embedded_workspace.describe(task_id)["approvals_needed"] == 2


def test_describe_includes_the_artefact_that_list_omits(embedded_workspace):
    artefact = {**PAYMENT, "memo": "x" * 3000}
    description = embedded_workspace.describe(embedded_workspace.request(artefact).task_id)
    assert embedded_workspace.list_open_tasks()[0].get("artefact") is None
    assert description["pending_artefact"] == artefact
    assert description["artefact_digest"] == content_hash(artefact)


def test_reads_succeed_while_paused_and_are_not_logged(embedded_workspace):
    review = embedded_workspace.request()
    embedded_workspace.call(ANA, "control.pause", scope="workspace")
    entries_before = embedded_workspace.list_entries()
    assert (
        review.wait(0).outcome
        == embedded_workspace.describe(review.task_id)["outcome"]
        == "pending"
    )
    assert list_task_ids(embedded_workspace) == [review.task_id]
    assert embedded_workspace.list_entries() == entries_before


@pytest.mark.parametrize(
    "invalid_filter", [{"limit": 0}, {"limit": 501}, {"state": "done"}, {"cursor": "x"}]
)
def test_invalid_filter_error_names_the_parameter(embedded_workspace, invalid_filter):
    with pytest.raises(CoordinatorError, match=next(iter(invalid_filter))):
        embedded_workspace.call(ADMIN, "task.list", **invalid_filter)
