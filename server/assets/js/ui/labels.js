// Display labels for protocol values.

import { h, renderBadge } from "./dom.js";

const SNAKE_CASE = /^[a-z][a-z0-9]*(_[a-z0-9]+)*$/;
const OUTCOME_BADGES = {
  pending: ["Waiting for review", "info"],
  approved: ["Approved", "success"],
  rejected: ["Rejected", "danger"],
  revise: ["Being revised", "warning"],
  abstained: ["Abstained", "neutral"],
  expired: ["Expired", "warning"],
  withdrawn: ["Withdrawn", "neutral"],
};
/** States whose badge takes precedence over the outcome's. */
const STATE_BADGES = {
  paused: ["Paused", "warning"],
  escalated: ["Escalated", "neutral"],
  superseded: ["Replaced", "neutral"],
};

const AGENT_NAMES = new Map([
  ["claude-code", "Claude Code"],
  ["codex", "Codex"],
  ["gemini", "Gemini CLI"],
]);

export const isSnakeCase = (name) => SNAKE_CASE.test(name);
export const isGroupOrWorkspace = (uri) => /^(group|workspace):/.test(uri);
export const getTaskHref = (id) => `#/task/${encodeURIComponent(id)}`;
export const getSessionHref = (id) => `#/session/${encodeURIComponent(id)}`;
export const formatAgentName = (hostId) => AGENT_NAMES.get(hostId) ?? truncateText(hostId, 80);
export const truncateText = (text, maxLength) =>
  text.length > maxLength ? `${text.slice(0, maxLength).replace(/\p{Cs}$/u, "")}…` : text;
export const toText = (value) =>
  typeof value === "string" ? value : JSON.stringify(value ?? null);

export function formatCount(count, singular, plural = `${singular}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;
}

/** Converts `code_change` to "Code change". A name that is not snake_case is only truncated. */
export function formatTitle(name) {
  if (!isSnakeCase(name)) return truncateText(name, 200);
  return truncateText(name[0].toUpperCase() + name.slice(1).replaceAll("_", " "), 200);
}

/** Strips only the `human:` prefix, so that an agent's URI cannot impersonate a person. */
export function formatMemberName(uri) {
  return truncateText(uri.replace(/^human:(?=[^:]+$)/, ""), 200);
}

export const renderMemberName = (uri) => h("bdi.subject-name", formatMemberName(uri));

export function renderAvatar(uri) {
  const initial = uri.slice(uri.indexOf(":") + 1).match(/[\p{L}\p{N}]/u)?.[0] ?? "?";
  return h("span.avatar", { "aria-hidden": "true" }, initial.toUpperCase());
}

export function renderStatusBadge({ state, outcome, review }) {
  if (STATE_BADGES[state]) return renderBadge(...STATE_BADGES[state]);
  if (!review && outcome === "pending") return renderBadge(formatTitle(state));
  return renderBadge(...OUTCOME_BADGES[outcome]);
}

export function formatRule(rule) {
  const [name, quorumSize] = rule.split(":");
  const phrases = {
    any_one_approves: "any one approves",
    all_approve: "everyone approves",
    quorum: `at least ${quorumSize} approve`,
  };
  return phrases[name] ?? rule;
}

export function renderQuorum({ review, approvals_needed: requiredCount }) {
  const approvalCount = review.approvers.length;
  const progressBar = h("progress", {
    max: requiredCount,
    "aria-hidden": "true",
    value: approvalCount,
  });
  return h(
    "span.quorum",
    progressBar,
    `${approvalCount} of ${formatCount(requiredCount, "approval")}`,
  );
}
