// Renders a log entry as a summary that expands to its JSON.

import { renderPathLabel } from "../artefact/changes.js";
import { renderJson } from "../artefact/view.js";
import { h, renderBadge, renderDisclosure } from "../ui/dom.js";
import { formatTitle, getTaskHref, renderMemberName, toText, truncateText } from "../ui/labels.js";
import { formatDateTime } from "../ui/time.js";

export const METHOD_LABELS = new Map(
  Object.entries({
    "decide.approve": "approved",
    "decide.override": "edited and approved",
    "decide.reject": "rejected",
    "decide.revoke": "took back the approval",
    "abstain.declare": "abstained",
    "escalate.raise": "escalated",
    "review.request": "asked for a review",
    "review.acknowledge": "began to review",
    "review.reopen": "reopened the review after a restore",
    "task.create": "created a task",
    "task.update": "updated the task",
    "task.complete": "submitted work",
    "task.claim": "started on the approved work",
    "task.settle": "reported the result",
    "task.resolve": "recorded what happened",
    "task.withdraw": "withdrew the request",
    "task.release_key": "freed the request to be made again",
    "whisper.ask": "asked a question",
    "whisper.answer": "answered a question",
    "handoff.propose": "offered to hand work over",
    "handoff.accept": "took work over",
    "handoff.decline": "declined a handoff",
    "deliberate.open": "opened a vote",
    "deliberate.comment": "commented on a vote",
    "deliberate.vote": "voted",
    "deliberate.close": "closed a vote",
    "control.pause": "paused work",
    "control.resume": "resumed work",
    "control.cancel": "cancelled the task",
    "control.supersede": "replaced the task",
    "notify.message": "noted that a deadline passed",
    "participant.join": "joined",
    "participant.leave": "left",
    "participant.add_key": "added a key",
    "participant.rotate_key": "replaced a key",
    "participant.revoke_key": "revoked a key",
    "token.issue": "made a token or sign-in link",
    "token.revoke": "revoked a token, link or session",
    "workspace.create": "created the workspace",
    "workspace.invite": "admitted or changed a member",
    "workspace.evict": "removed a member",
    "workspace.set_policy": "changed the policy",
    "workspace.mark_restored": "marked the store as restored from a backup",
    "audit.note": "put a note on the log",
    "evidence.append": "recorded an event",
  }),
);
const METHOD_TONES = {
  "decide.approve": "success",
  "decide.override": "success",
  "decide.reject": "danger",
  "decide.revoke": "danger",
  "review.reopen": "warning",
  "workspace.mark_restored": "warning",
};
const MAX_LIST_ITEMS = 8;

export function renderEntryRow(entry, { linksToTask } = {}) {
  const { method, params = {} } = entry.envelope ?? entry.request;
  const isRefused = !entry.envelope;
  const isRevision = method === "decide.reject" && params.request_revision;
  const methodLabel = isRevision
    ? "asked for a revision"
    : (METHOD_LABELS.get(method) ?? `called ${method}`);
  const subject = getSubject(method, params);
  const commentText =
    params.rationale ?? params.comment ?? params.reason ?? params.note ?? params.question;
  const summary = h(
    "summary",
    { "data-row": linksToTask },
    h(
      "span.grow",
      renderMemberName(toText(params.from ?? "someone")),
      isRefused ? [` tried ${method} `, renderBadge("Refused", "danger")] : ` ${methodLabel}`,
      subject != null && [": ", h("bdi", truncateText(toText(subject), 80))],
      toBoundedArray(params.tags).map((tag) => [" ", renderBadge(truncateText(toText(tag), 40))]),
      renderEditedFields(toBoundedArray(params.diff)),
      commentText && h("q", truncateText(toText(commentText), 400)),
    ),
    h("span.timestamp", formatDateTime(entry.arrived)),
  );
  const taskId = params.task_id ?? params.original_task_id ?? entry.assigned?.task_id;
  const link =
    linksToTask && typeof taskId === "string" && h("a", { href: getTaskHref(taskId) }, "Task");
  const tone = isRefused ? "danger" : isRevision ? "warning" : (METHOD_TONES[method] ?? "neutral");
  return h(
    `li.${tone}`,
    renderDisclosure(summary, () => renderJson(entry)),
    linksToTask && h("span.task-link", link),
  );
}

function getSubject(method, params) {
  if (method === "task.create" || method === "audit.note") return params.kind;
  if (method === "evidence.append") return formatTitle(toText(params.event?.event_type));
  if (method === "participant.add_key") return params.jwk?.label;
  return params.uri ?? params.target_uri ?? params.vote;
}

/** Logged parameters are untrusted, so `value` may have any type or length. */
const toBoundedArray = (value) => (Array.isArray(value) ? value.slice(0, MAX_LIST_ITEMS) : []);

function renderEditedFields(diff) {
  const labels = diff.map((operation, index) => [
    index > 0 && ", ",
    renderPathLabel(truncateText(toText(operation?.path), 200)),
  ]);
  return labels.length > 0 && h("small", "Changed ", labels);
}
