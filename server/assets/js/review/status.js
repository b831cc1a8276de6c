// Renders a task's status: its outcome, claim, reviewers and details.

import { call, currentUser } from "../api.js";
import { renderValue } from "../artefact/view.js";
import { withErrorReporting } from "../ui/dialog.js";
import {
  h,
  renderBadge,
  renderButton,
  renderCard,
  renderDisclosure,
  renderNotice,
} from "../ui/dom.js";
import { downloadText } from "../ui/download.js";
import {
  getTaskHref,
  renderAvatar,
  renderMemberName,
  renderQuorum,
  truncateText,
} from "../ui/labels.js";
import { formatDateTime, renderRelativeTime } from "../ui/time.js";

const DECISION_BADGES = {
  override: ["Edited", "neutral"],
  reject: ["Rejected", "danger"],
  abstain: ["Abstained", "neutral"],
  revoke: ["Took it back", "danger"],
  approve: ["Approval reset", "neutral"],
};

export const isReviewOpen = (task) =>
  task.state === "review_requested" && task.outcome === "pending";

export function renderOutcomeNotice(task) {
  const renderStatus = (tone, headline, ...rest) =>
    renderNotice(
      tone,
      h("p", h("b", headline), " ", rest),
      task.reason && !task.superseded_by && h("blockquote", truncateText(task.reason, 2000)),
    );
  if (task.superseded_by) {
    const link = h(
      "a",
      { href: getTaskHref(task.superseded_by) },
      "Open the task that replaced it",
    );
    return renderStatus("neutral", task.state === "escalated" ? "Escalated." : "Replaced.", link);
  }
  if (task.state === "paused")
    return renderStatus("warning", "Paused.", "Nobody can decide until it is resumed.");
  if (task.claim) return renderClaimNotice(task.claim);
  if (isReviewOpen(task) && task.review.needs_reassignment) {
    const command = h("code", `chap reassign ${task.id} --to PERSON`);
    return renderStatus(
      "warning",
      "Too few reviewers remain.",
      "An admin can name others with ",
      command,
      ".",
    );
  }
  const agent = renderMemberName(task.assignee);
  switch (task.outcome) {
    case "approved":
      return renderStatus("success", "Approved.", agent, " has not started on it yet.");
    case "rejected":
      return renderStatus("danger", "Rejected.", "It will not be carried out.");
    case "revise":
      return renderStatus("warning", "Sent back.", "Waiting for a new draft from ", agent, ".");
    case "abstained":
      return renderStatus(
        "neutral",
        "A reviewer abstained.",
        "It can be escalated to someone else.",
      );
    case "expired":
      return renderStatus("warning", "Expired.", "It will not be carried out.");
    case "withdrawn":
      return renderStatus("neutral", "Withdrawn.", "No decision is needed.");
    default:
      return (
        task.review?.approvers.includes(currentUser.uri) &&
        renderStatus("info", "You approved this.", "It waits for the other reviewers.")
      );
  }
}

function renderClaimNotice({ claimed_by, claimed_at, settlement, late_settlement, contradicted }) {
  if (contradicted) {
    const describeResult = ({ succeeded }) => (succeeded ? "was carried out" : "failed");
    return renderNotice(
      "warning",
      h(
        "p",
        h("b", "The reports disagree. "),
        renderMemberName(settlement.by),
        ` recorded that it ${describeResult(settlement)}. Then `,
        renderMemberName(claimed_by),
        ` reported that it ${describeResult(late_settlement)}.`,
      ),
    );
  }
  if (!settlement) {
    return renderNotice(
      "warning",
      h(
        "p",
        h("b", "Approved, and no result yet. "),
        renderMemberName(claimed_by),
        " started on it ",
        renderRelativeTime(claimed_at),
        ". It is still running, or it stopped without reporting back.",
      ),
    );
  }
  const { succeeded, by, at, note, result, error } = settlement;
  const detail = error ?? result;
  return renderNotice(
    succeeded ? "success" : "danger",
    h(
      "p",
      h("b", succeeded ? "Approved and carried out. " : "Approved, but it failed. "),
      "Reported by ",
      renderMemberName(by),
      " ",
      renderRelativeTime(at),
      ".",
    ),
    note && h("blockquote", truncateText(note, 2000)),
    detail != null &&
      renderDisclosure(h("summary", succeeded ? "Result" : "Error"), () => renderValue(detail)),
  );
}

export function renderReviewersCard(task) {
  const { review } = task;
  const reviewers = new Set([
    ...review.requested_to,
    ...review.decisions.map(({ reviewer }) => reviewer),
  ]);
  const renderReviewerRow = (uri) =>
    h(
      "li",
      renderAvatar(uri),
      h("span.grow", renderMemberName(uri), uri === currentUser.uri && " (you)"),
      renderDecisionBadge(task, uri),
    );
  return renderCard(
    "Reviewers",
    renderQuorum(task),
    h("ul.reviewers", [...reviewers].map(renderReviewerRow)),
    review.unknown_conditions?.map(({ condition, cause }) =>
      h(
        "p.hint",
        "The condition ",
        h("code", condition),
        ` could not be checked (${cause}), so its reviewers must approve too.`,
      ),
    ),
  );
}

function renderDecisionBadge(task, uri) {
  const { approvers, decisions, acknowledgements = [] } = task.review;
  const lastDecisionKind = decisions.findLast(({ reviewer }) => reviewer === uri)?.kind;
  if (lastDecisionKind === "reject" && task.outcome === "revise")
    return renderBadge("Sent back", "warning");
  if (
    approvers.includes(uri) &&
    (lastDecisionKind === "approve" || lastDecisionKind === "override")
  ) {
    return renderBadge(lastDecisionKind === "override" ? "Edited" : "Approved", "success");
  }
  if (lastDecisionKind) return renderBadge(...DECISION_BADGES[lastDecisionKind]);
  if (!isReviewOpen(task)) return null;
  const hasAcknowledged = acknowledgements.some(({ reviewer }) => reviewer === uri);
  return hasAcknowledged ? renderBadge("Looking at it", "info") : renderBadge("Waiting");
}

export function renderDetailsCard(task) {
  const properties = [
    ["Deadline", task.review?.deadline && formatDateTime(task.review.deadline)],
    ["Created", formatDateTime(task.created_at)],
    ["Assigned by", task.delegator !== task.assignee && renderMemberName(task.delegator)],
    ["Confidence", task.confidence != null && renderValue(task.confidence)],
    [
      "Replaces",
      task.supersedes && h("a", { href: getTaskHref(task.supersedes) }, "An earlier task"),
    ],
    ["Task", h("code", task.id)],
  ];
  const renderPropertyRow = ([label, value]) => value && h("div", h("dt", label), h("dd", value));
  const digest =
    task.artefact_digest &&
    renderDisclosure(h("summary", "Fingerprint"), () => h("code", task.artefact_digest));
  const proof = h(
    "div.proof",
    renderButton(
      "Download a proof",
      withErrorReporting(() => downloadProof(task.id)),
    ),
    h("p.hint", "This task’s history, which anyone can check with ", h("code", "chap verify"), "."),
  );
  return renderCard(
    "Details",
    h("dl.properties", properties.map(renderPropertyRow)),
    digest,
    proof,
  );
}

async function downloadProof(task_id) {
  downloadText(
    `${task_id}.proof.json`,
    `${JSON.stringify(await call("audit.prove", { task_id }))}\n`,
  );
}
