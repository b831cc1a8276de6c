// The review page.
//
// It holds two versions of the task: `latestTask`, which live updates replace, and `displayedTask`,
// whose artefact is rendered. Decisions carry the digest of `displayedTask`, which changes only on
// the reviewer's own click or edit.

import { call, currentUser, fetchDiff, STALE_ARTEFACT, write } from "../api.js";
import {
  buildActionShortcuts,
  getAvailableActions,
  renderActionButtons,
} from "../review/actions.js";
import { hasSession, renderCautionNotice, renderHintsCard } from "../review/context.js";
import { DECISION_DIALOGS, openOverrideDialog } from "../review/decisions.js";
import { renderEditForm } from "../review/editor.js";
import { getTaskContent, renderProposal } from "../review/proposal.js";
import {
  isReviewOpen,
  renderDetailsCard,
  renderOutcomeNotice,
  renderReviewersCard,
} from "../review/status.js";
import { renderEntryRow } from "../timeline/log-entry.js";
import { showToast, withErrorReporting } from "../ui/dialog.js";
import { h, renderButton, renderCard, renderNotice, setChildren } from "../ui/dom.js";
import { formatTitle, getTaskHref, renderMemberName, renderStatusBadge } from "../ui/labels.js";
import { renderDeadline, renderRelativeTime } from "../ui/time.js";
import { createRefresher, updateList, updateNode } from "../ui/update.js";

const TIMELINE_LIMIT = 100;
const STALE_ARTEFACT_MESSAGE =
  "The proposal changed after you opened it, so your decision was not recorded. Close this to see the new version.";

export function createTaskPage({ id }) {
  const [heading, summary, sidebar] = [h("h1"), h("div.meta"), h("div.stack.sidebar")];
  const [outcome, staleAlert] = [
    h("div", { role: "status" }),
    h("div.stale-alert", { role: "alert" }),
  ];
  const [proposal, actions] = [h("section.card.stack.proposal"), h("div.actions")];
  const [caution, hints] = [h("div", { role: "alert" }), h("div")];
  const timeline = h("ol.entries.timeline");
  const olderEntriesLink = h(
    "a",
    { href: `#/log?task_id=${encodeURIComponent(id)}` },
    "Older entries are in the log",
  );
  let latestTask;
  let displayedTask;
  let submittedEditJson;
  let isEditing = false;
  let hasLocalSession = false;

  const isStale = () => latestTask.artefact_digest !== displayedTask.artefact_digest;
  const getEnabledActions = () => (isStale() || isEditing ? [] : getAvailableActions(latestTask));

  async function loadData() {
    const historyQuery = { filter: { task_id: id }, limit: TIMELINE_LIMIT, newest_first: true };
    const [task, log] = await Promise.all([
      call("task.describe", { task_id: id }),
      call("audit.read", historyQuery),
    ]);
    hasLocalSession ||= await hasSession(task);
    return [task, log];
  }

  const refresh = createRefresher(loadData, ([task, log]) => {
    latestTask = task;
    const isOwnEdit =
      submittedEditJson !== undefined && submittedEditJson === JSON.stringify(getTaskContent(task));
    if (!displayedTask || (isStale() && isOwnEdit)) showVersion(task);
    updateList(timeline, log.entries.reverse(), (entry) => renderEntryRow(entry));
    olderEntriesLink.hidden = !log.truncated;
    renderPage();
  });

  function showVersion(task, changes) {
    [displayedTask, isEditing, submittedEditJson] = [task, false, undefined];
    setChildren(proposal, renderProposal(task, changes));
  }

  function renderPage() {
    page.title = formatTitle(latestTask.kind);
    updateNode(heading, page.title, (title) => title);
    updateNode(summary, latestTask, renderSummary);
    updateNode(outcome, latestTask, renderOutcomeNotice);
    updateNode(caution, isReviewOpen(latestTask) && latestTask.review.caution, renderCautionNotice);
    updateNode(hints, [latestTask.routing_hints, hasLocalSession], renderHintsCard);
    updateNode(sidebar, latestTask, (task) => [
      task.review && renderReviewersCard(task),
      renderDetailsCard(task),
    ]);
    updateNode(staleAlert, [isStale(), isEditing], ([stale]) => stale && renderStaleNotice());
    updateNode(
      actions,
      getEnabledActions(),
      (names) => names.length > 0 && renderActionButtons(names, runAction),
    );
    proposal.classList.toggle("stale", isStale());
  }

  function renderStaleNotice() {
    const discardWarning = isEditing ? " Showing it discards your unsent edit." : "";
    return renderNotice(
      "warning",
      h(
        "p",
        h("b", "This changed after you opened it. "),
        `Below is the earlier version, which can no longer be decided.${discardWarning}`,
      ),
      renderButton("Show the new version", withErrorReporting(showLatestVersion), "primary"),
    );
  }

  async function showLatestVersion() {
    const task = latestTask;
    const { changes } = await fetchDiff(getTaskContent(displayedTask), getTaskContent(task));
    showVersion(task, changes);
    renderPage();
  }

  async function submitCall(method, params, successMessage) {
    try {
      const result = await write(method, params);
      if (method === "decide.override") submittedEditJson = JSON.stringify(result.applied ?? null);
      showToast(successMessage);
    } catch (error) {
      throw error.code === STALE_ARTEFACT ? new Error(STALE_ARTEFACT_MESSAGE) : error;
    } finally {
      // A refresh error must not mask the call's result. The next live update retries it.
      await refresh().catch(() => {});
    }
  }

  function startEditing() {
    const task = latestTask;
    const onCancel = () => {
      showVersion(displayedTask);
      renderPage();
    };
    const onChanges = (diff) => openOverrideDialog(task, submitCall, diff);
    isEditing = true;
    setChildren(
      proposal,
      renderEditForm({
        artefact: getTaskContent(task),
        editable: task.editable,
        onCancel,
        onChanges,
      }),
    );
    renderPage();
    proposal.querySelector("input, textarea, select")?.focus();
  }

  const runAction = withErrorReporting((name) => {
    if (name === "next") return isEditing ? undefined : openNextReview(id);
    if (!getEnabledActions().includes(name)) return undefined;
    if (name === "edit") return startEditing();
    if (name === "acknowledge")
      return submitCall(
        "review.acknowledge",
        { task_id: id },
        "The others can see that you are on it.",
      );
    const openDecisionDialog = DECISION_DIALOGS[name];
    return openDecisionDialog(latestTask, submitCall, {
      isTruncated: proposal.querySelector(".artefact .show-more") !== null,
    });
  });

  const main = h("div.stack", staleAlert, caution, outcome, proposal, hints, actions);
  const node = h(
    "div.stack",
    h("div", h("a.back-link", { href: "#/" }, "← Inbox"), heading, summary),
    h("div.review", main, sidebar, renderCard("History", olderEntriesLink, timeline)),
  );
  const page = { node, refresh, shortcuts: buildActionShortcuts(runAction) };
  return page;
}

function renderSummary(task) {
  const { review } = task;
  return [
    renderStatusBadge(task),
    isReviewOpen(task) && review.deadline && renderDeadline(review.deadline),
    h(
      "span",
      "From ",
      renderMemberName(task.assignee),
      ", ",
      renderRelativeTime(review?.requested_at ?? task.created_at),
    ),
  ];
}

async function openNextReview(currentId) {
  const { tasks } = await call("task.list", { reviewer: currentUser.uri, limit: 500 });
  const index = tasks.findIndex(({ id }) => id === currentId);
  const next = tasks[index + 1] ?? tasks.find(({ id }) => id !== currentId);
  location.assign(next ? getTaskHref(next.id) : "#/");
}
