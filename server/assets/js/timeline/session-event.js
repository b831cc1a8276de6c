// Renders a coding agent's session event as a summary that expands to its JSON.

import { currentUser } from "../api.js";
import { renderJson } from "../artefact/view.js";
import { h, renderDisclosure } from "../ui/dom.js";
import { formatTitle, getTaskHref, renderMemberName, toText, truncateText } from "../ui/labels.js";
import { formatDateTime } from "../ui/time.js";

/** The `tool_input` fields that summarise a call, in order of preference. */
const SUMMARY_FIELDS = ["command", "file_path", "path", "url", "pattern", "query", "description"];

export function renderEventRow(event) {
  const { payload, denial, error, timestamp } = event;
  const [tone, ...description] = describeEvent(event);
  const target = SUMMARY_FIELDS.map((name) => payload.tool_input?.[name]).find(Boolean);
  const commentText = denial?.message ?? error?.message ?? payload.reason;
  const summary = h(
    "summary",
    { "data-row": true },
    h(
      "span.grow",
      description,
      target && h("code.command", truncateText(toText(target), 400)),
      commentText && h("q", truncateText(toText(commentText), 400)),
    ),
    h("span.timestamp", formatDateTime(timestamp)),
  );
  return h(
    `li.${tone}`,
    renderDisclosure(summary, () => renderJson(event)),
    h("span.task-link", renderReviewLink(payload.task_id ? payload : denial?.details)),
  );
}

/** Returns `[tone, ...children]`. The payload is untrusted, so its fields may have any type. */
function describeEvent({ event_type, capability_id, outcome, payload }) {
  const tool = h("bdi.subject-name", truncateText(toText(payload.tool_name ?? capability_id), 80));
  const reviewers = [payload.decided_by ?? []].flat().slice(0, 8);
  const attribution = reviewers.map((uri, index) => [
    index ? ", " : " by ",
    renderMemberName(toText(uri)),
  ]);
  switch (event_type) {
    case "tool_use_requested":
      return outcome === "denied"
        ? ["danger", "Denied: ", tool]
        : ["neutral", "Asked to use ", tool];
    case "tool_use":
      return outcome === "failure" ? ["warning", "Failed: ", tool] : ["success", "Ran ", tool];
    case "approval_requested":
      return ["info", "Asked a person about ", tool];
    case "approval_granted":
      return ["success", payload.edited ? "Edited and approved" : "Approved", attribution];
    case "approval_edited":
      return ["warning", "Changed", attribution, ", for the agent to send again"];
    case "approval_denied":
      return ["danger", "Not approved", attribution];
    case "policy_would_deny":
      return ["warning", "A policy on trial would have stopped ", tool];
    case "session_spawn":
      return ["neutral", "Started a subagent"];
    case "session_completed":
      return ["neutral", payload.ended ? "Ended the session" : "Finished a turn"];
    default:
      return [outcome === "denied" ? "danger" : "neutral", formatTitle(event_type), ": ", tool];
  }
}

/** A hook may store its reviews in another workspace, which this session cannot read. */
function renderReviewLink(details) {
  const isInCurrentWorkspace =
    typeof details?.task_id === "string" && details.workspace === currentUser.workspace;
  return isInCurrentWorkspace && h("a", { href: getTaskHref(details.task_id) }, "Review");
}
