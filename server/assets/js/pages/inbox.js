// The inbox page: a filtered, paginated list of tasks.

import { call, currentUser } from "../api.js";
import { renderPreview } from "../artefact/view.js";
import { isReviewOpen } from "../review/status.js";
import { withErrorReporting } from "../ui/dialog.js";
import {
  h,
  renderBadge,
  renderButton,
  renderEmptyState,
  renderPageHeader,
  renderTabs,
} from "../ui/dom.js";
import { renderField, renderSelect, setOptions } from "../ui/form.js";
import {
  formatMemberName,
  formatTitle,
  getTaskHref,
  renderMemberName,
  renderQuorum,
  renderStatusBadge,
} from "../ui/labels.js";
import { setQueryParam } from "../ui/query-params.js";
import { renderDeadline, renderRelativeTime } from "../ui/time.js";
import { createRefresher, updateList, updateNode } from "../ui/update.js";

const PAGE_SIZE = 50;
const VIEWS = [
  {
    name: null,
    href: "#/",
    label: "For me",
    getParams: () => ({ reviewer: currentUser.uri }),
    emptyMessage: ["You are all caught up", "New reviews appear here as they arrive."],
  },
  {
    name: "open",
    href: "#/?view=open",
    label: "All open",
    getParams: () => ({ open: true }),
    emptyMessage: ["No review is open", "New reviews appear here as they arrive."],
  },
  {
    name: "all",
    href: "#/?view=all",
    label: "Everything",
    getParams: () => ({ newest_first: true }),
    emptyMessage: ["No tasks yet", "Tasks appear here once an agent asks for a review."],
  },
];

export function createInboxPage({ query }) {
  const view = VIEWS.find(({ name }) => name === query.get("view")) ?? VIEWS[0];
  const [list, emptyState] = [h("ul.rows", { "aria-label": "Reviews" }), h("div")];
  let pageCount = 1;
  const moreButton = renderButton(
    "Show more",
    withErrorReporting(() => {
      pageCount++;
      return refresh();
    }),
  );

  /** Creates a select whose options are the values of `task[name]` loaded so far. */
  function createFilter(name, label, defaultLabel, formatLabel) {
    const values = new Set(query.getAll(name));
    const onchange = withErrorReporting(() => {
      setQueryParam(query, name, control.value);
      return refresh();
    });
    const control = renderSelect([], null, { onchange });
    function addOptions(tasks) {
      for (const task of tasks) values.add(task[name]);
      if (control.length === values.size + 1) return;
      const options = [...values].sort().map((value) => [value, formatLabel(value)]);
      setOptions(control, [["", defaultLabel], ...options], query.get(name));
    }
    return { node: renderField(label, control), addOptions };
  }
  const filters = [
    createFilter("kind", "Kind", "Any kind", formatTitle),
    createFilter("assignee", "From", "Anyone", formatMemberName),
  ];

  async function loadData() {
    const [kind, assignee] = ["kind", "assignee"].map((name) => query.get(name) ?? undefined);
    const tasks = [];
    let cursor;
    for (
      let pageIndex = 0;
      pageIndex < pageCount && (pageIndex === 0 || cursor != null);
      pageIndex++
    ) {
      const result = await call("task.list", {
        ...view.getParams(),
        kind,
        assignee,
        cursor,
        limit: PAGE_SIZE,
      });
      tasks.push(...result.tasks);
      cursor = result.next_cursor;
    }
    return { tasks, hasMore: cursor != null, isFiltered: Boolean(kind || assignee) };
  }

  const refresh = createRefresher(loadData, ({ tasks, hasMore, isFiltered }) => {
    for (const { addOptions } of filters) addOptions(tasks);
    updateList(list, tasks, renderTaskRow);
    const emptyMessage = isFiltered
      ? ["Nothing matches", "Try another filter."]
      : view.emptyMessage;
    updateNode(
      emptyState,
      !tasks.length && !hasMore && emptyMessage,
      (message) => message && renderEmptyState(...message),
    );
    moreButton.hidden = !hasMore;
  });

  const viewTabs = renderTabs(
    "Views",
    VIEWS.map(({ href, label }) => [href, label]),
    view.href,
  );
  const toolbar = h(
    "div.toolbar",
    viewTabs,
    h(
      "div.filters.inline",
      filters.map(({ node }) => node),
    ),
  );
  const header = renderPageHeader(
    "Inbox",
    "What agents want to do. Nothing here is carried out until it is approved.",
  );
  return {
    title: "Inbox",
    node: h("div.stack", header, toolbar, list, emptyState, moreButton),
    refresh,
  };
}

function renderTaskRow(task) {
  const { review, artefact } = task;
  const status = isReviewOpen(task)
    ? [
        review.caution && renderBadge("Check first", "danger"),
        review.deadline && renderDeadline(review.deadline),
        renderQuorum(task),
      ]
    : renderStatusBadge(task);
  const origin = h(
    "span.muted",
    renderMemberName(task.assignee),
    " · ",
    renderRelativeTime(review?.requested_at ?? task.created_at),
  );
  const previewNode =
    artefact == null ? review && h("span.muted", "Open it to read it") : renderPreview(artefact);
  const text = h(
    "div.grow",
    h("div.meta", h("b.title", formatTitle(task.kind)), origin),
    h("div.preview", previewNode),
  );
  return h(
    "li",
    h("a.row", { href: getTaskHref(task.id), "data-row": true }, text, h("div.meta", status)),
  );
}
