// The insights page: aggregate statistics of review decisions.

import { getJson } from "../api.js";
import { renderPathLabel } from "../artefact/changes.js";
import { h, renderCard, renderEmptyState, renderPageHeader } from "../ui/dom.js";
import { formatCount, formatMemberName, formatTitle, truncateText } from "../ui/labels.js";
import { formatDateTime, formatDuration } from "../ui/time.js";
import { createRefresher, updateNode } from "../ui/update.js";

const OUTCOMES = ["approved", "edited", "rejected", "abstained", "expired"];
/** Throttles refreshes, because each request scans many tasks on the server. */
const MIN_REFRESH_INTERVAL_MS = 5000;

const formatPercent = (count, total) => `${Math.round((100 * count) / total)}%`;

export function createInsightsPage() {
  const body = h("div.stack");
  const reloadInsights = createRefresher(
    () => getJson("api/insights"),
    (insights) => updateNode(body, insights, renderCharts),
  );
  let loadedAt = 0;
  async function refresh() {
    if (Date.now() - loadedAt < MIN_REFRESH_INTERVAL_MS) return;
    loadedAt = Date.now();
    await reloadInsights();
  }
  const header = renderPageHeader(
    "Insights",
    "What reviewers decide, and where agents need correcting.",
  );
  return { title: "Insights", node: h("div.stack", header, body), refresh };
}

function renderCharts(insights) {
  const { overall, tasks, since, median_seconds, p90_seconds } = insights;
  if (!overall.total)
    return renderEmptyState("No decisions yet", "Charts appear once a review has ended.");
  const renderMetric = (label, value) => h("div.card", h("dt", label), h("dd", value));
  return [
    h(
      "dl.metrics",
      renderMetric("Reviews ended", overall.total.toLocaleString("en")),
      renderMetric("Approved as is", formatPercent(overall.approved, overall.total)),
      renderMetric("Edited", formatPercent(overall.edited, overall.total)),
      renderMetric("Rejected", formatPercent(overall.rejected, overall.total)),
    ),
    h(
      "div.charts",
      renderCard("By agent", renderOutcomeChart(insights.by_agent, formatMemberName)),
      renderCard("By kind", renderOutcomeChart(insights.by_kind, formatTitle)),
      renderCard(
        "Most edited fields",
        renderBarChart(insights.edited_fields, renderPathLabel, "Nothing has been edited."),
      ),
      renderCard(
        "Tags",
        renderBarChart(insights.tags, (tag) => truncateText(tag, 80), "No decision has a tag."),
      ),
      renderCard(
        "Time to decision",
        median_seconds != null &&
          h(
            "p.muted",
            `Half within ${formatDuration(Math.ceil(median_seconds))}, nine in ten within ${formatDuration(Math.ceil(p90_seconds))}.`,
          ),
        renderBarChart(insights.time_to_decision, (bucketLabel) => bucketLabel),
      ),
    ),
    h("p.muted", `From the latest ${formatCount(tasks, "task")}, since ${formatDateTime(since)}.`),
  ];
}

function renderBarSegment(name, fraction) {
  const node = h(`span.${name}`);
  node.style.width = `${100 * fraction}%`;
  return node;
}

function renderOutcomeChart(rows, formatLabel) {
  return h(
    "ul.outcome-chart",
    rows.map(({ name, value }) => {
      const nonZeroOutcomes = OUTCOMES.filter((outcome) => value[outcome] > 0);
      const renderLegendItem = (outcome) =>
        h("span", h(`i.${outcome}`), `${formatPercent(value[outcome], value.total)} ${outcome}`);
      return h(
        "li",
        h(
          "div.card-header",
          h("b", formatLabel(name)),
          h("span.muted", formatCount(value.total, "review")),
        ),
        h(
          "div.bar-track",
          nonZeroOutcomes.map((outcome) => renderBarSegment(outcome, value[outcome] / value.total)),
        ),
        h("div.legend", nonZeroOutcomes.map(renderLegendItem)),
      );
    }),
  );
}

function renderBarChart(rows, formatLabel, emptyMessage) {
  if (!rows.length) return h("p.muted", emptyMessage);
  const maxValue = Math.max(1, ...rows.map(({ value }) => value));
  return h(
    "ul.bar-chart",
    rows.map(({ name, value }) =>
      h(
        "li",
        h("span", formatLabel(name)),
        h("div.bar-track", renderBarSegment("edited", value / maxValue)),
        h("b", value),
      ),
    ),
  );
}
