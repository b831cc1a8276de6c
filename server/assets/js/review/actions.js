// The actions available to the current user on a task. The server authorises each one.

import { currentUser, isAdmin } from "../api.js";
import { h, renderButton } from "../ui/dom.js";
import { isGroupOrWorkspace } from "../ui/labels.js";
import { isReviewOpen } from "./status.js";

const ACTION_BUTTONS = {
  approve: ["Approve", "success", "a"],
  edit: ["Edit", "plain", "e"],
  askForRevision: ["Ask for a revision", "plain", "v"],
  reject: ["Reject", "danger-text", "r"],
  acknowledge: ["Say I’m on it", "link"],
  abstain: ["Abstain", "link"],
  escalate: ["Escalate", "link"],
  revoke: ["Take back the approval", "danger-text"],
  resolve: ["Record what happened", "plain"],
  next: ["Next review", "primary", "n"],
};
const DECISION_ACTIONS = ["approve", "edit", "askForRevision", "reject", "abstain", "escalate"];

export function getAvailableActions(task) {
  const { review, state, outcome, claim } = task;
  if (!review) return ["next"];
  const isRequestedReviewer = review.requested_to.some(
    (uri) => uri === currentUser.uri || isGroupOrWorkspace(uri),
  );
  const ineligible = [...review.authors, ...(review.excluded ?? [])];
  const isReviewer = isRequestedReviewer && !ineligible.includes(currentUser.uri);
  if (isReviewOpen(task) && isReviewer) {
    if (review.approvers.includes(currentUser.uri)) return ["next", "reject"];
    const hasAcknowledged = review.acknowledgements?.some(
      ({ reviewer }) => reviewer === currentUser.uri,
    );
    const isSoleReviewer = review.requested_to.length === 1;
    return hasAcknowledged || isSoleReviewer
      ? DECISION_ACTIONS
      : [...DECISION_ACTIONS, "acknowledge"];
  }
  if (!isReviewer && !isAdmin()) return ["next"];
  if (claim) return claim.settlement && !claim.contradicted ? ["next"] : ["next", "resolve"];
  if (outcome === "approved") return ["next", "revoke"];
  return ["review_requested", "abstained"].includes(state) ? ["next", "escalate"] : ["next"];
}

export function renderActionButtons(names, runAction) {
  const renderActionButton = (name) => {
    const [label, tone, key] = ACTION_BUTTONS[name];
    const hint = key && h("kbd", { "aria-hidden": "true" }, key);
    return renderButton([label, hint], () => runAction(name), tone, { "aria-keyshortcuts": key });
  };
  const isSecondary = (name) => ACTION_BUTTONS[name][1] === "link";
  return [
    h(
      "div.buttons.primary-actions",
      names.filter((name) => !isSecondary(name)).map(renderActionButton),
    ),
    h("div.buttons.secondary-actions", names.filter(isSecondary).map(renderActionButton)),
  ];
}

export function buildActionShortcuts(runAction) {
  const actionsWithShortcut = Object.entries(ACTION_BUTTONS).filter(([, [, , key]]) => key);
  return Object.fromEntries(
    actionsWithShortcut.map(([name, [, , key]]) => [key, () => runAction(name)]),
  );
}
