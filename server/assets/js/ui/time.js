// Formats timestamps and durations.

import { h } from "./dom.js";

const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
];
const DUE_WARNING_SECONDS = 15 * 60;
const UPDATE_INTERVAL_MS = 5000;
const DATE_TIME_FORMAT = new Intl.DateTimeFormat(undefined, {
  dateStyle: "medium",
  timeStyle: "medium",
});

/** Returns a label such as "4 hours". */
export function formatDuration(seconds) {
  const [unit, unitSeconds] =
    UNITS.find(([, unitSeconds]) => seconds >= unitSeconds * 1.5) ?? UNITS.at(-1);
  const count = Math.round(seconds / unitSeconds);
  return `${count} ${unit}${count === 1 ? "" : "s"}`;
}

export function formatDateTime(timestamp) {
  const date = new Date(timestamp);
  return Number.isNaN(date.getTime()) ? "a distant date" : DATE_TIME_FORMAT.format(date);
}

/** Renders a periodically updated label such as "5 minutes ago". */
export const renderRelativeTime = (timestamp) => renderLiveTime("time", timestamp);
/** Renders a periodically updated label such as "Due in 4 hours". */
export const renderDeadline = (timestamp) => renderLiveTime("time.badge.deadline", timestamp);

function renderLiveTime(selector, timestamp) {
  const date = new Date(timestamp);
  if (Number.isNaN(date.getTime())) return null;
  return updateTimeLabel(
    h(selector, { datetime: date.toISOString(), title: formatDateTime(date) }),
  );
}

function updateTimeLabel(node) {
  const remainingSeconds = (Date.parse(node.dateTime) - Date.now()) / 1000;
  if (node.classList.contains("deadline")) {
    node.textContent =
      remainingSeconds > 0 ? `Due in ${formatDuration(remainingSeconds)}` : "Past its deadline";
    node.classList.toggle("warning", remainingSeconds < DUE_WARNING_SECONDS);
  } else {
    node.textContent =
      remainingSeconds > -45 ? "just now" : `${formatDuration(-remainingSeconds)} ago`;
  }
  return node;
}

export function startTimeLabelUpdates() {
  setInterval(() => document.querySelectorAll("time").forEach(updateTimeLabel), UPDATE_INTERVAL_MS);
}
