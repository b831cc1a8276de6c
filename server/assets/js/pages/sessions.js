// The list of coding agent sessions, most recently active first.

import { call } from "../api.js";
import { withErrorReporting } from "../ui/dialog.js";
import { h, renderBadge, renderButton, renderEmptyState, renderPageHeader } from "../ui/dom.js";
import { formatAgentName, formatCount, getSessionHref, truncateText } from "../ui/labels.js";
import { renderRelativeTime } from "../ui/time.js";
import { createRefresher, updateList, updateNode } from "../ui/update.js";

const PAGE_SIZE = 50;

export function createSessionsPage() {
  const [list, emptyState] = [h("ul.rows", { "aria-label": "Sessions" }), h("div")];
  let pageCount = 1;
  const moreButton = renderButton(
    "Show more",
    withErrorReporting(() => {
      pageCount++;
      return refresh();
    }),
  );

  async function loadData() {
    const sessions = [];
    for (
      let pageIndex = 0;
      pageIndex < pageCount && sessions.length === pageIndex * PAGE_SIZE;
      pageIndex++
    ) {
      const result = await call("evidence.sessions", {
        limit: PAGE_SIZE,
        before: sessions.at(-1)?.seq,
      });
      sessions.push(...result.sessions);
    }
    return { sessions, hasMore: sessions.length === pageCount * PAGE_SIZE };
  }

  const refresh = createRefresher(loadData, ({ sessions, hasMore }) => {
    updateList(list, sessions, renderSessionRow);
    const emptyMessage = "Sessions appear here once an agent’s hooks record to this workspace.";
    updateNode(
      emptyState,
      !sessions.length,
      (isEmpty) => isEmpty && renderEmptyState("No sessions yet", emptyMessage),
    );
    moreButton.hidden = !hasMore;
  });

  const header = renderPageHeader("Sessions", "What coding agents asked to do, and what they did.");
  return { title: "Sessions", node: h("div.stack", header, list, emptyState, moreButton), refresh };
}

function renderSessionRow(session) {
  const { session_id, host_id, cwd, last_event_at } = session;
  const origin = h(
    "span.muted",
    h("code", truncateText(session_id, 13)),
    " · ",
    renderRelativeTime(last_event_at),
  );
  const text = h(
    "div.grow",
    h("div.meta", h("b.title", formatAgentName(host_id)), origin),
    cwd && h("div.preview", h("bdi", truncateText(cwd, 200))),
  );
  const href = getSessionHref(session_id);
  return h(
    "li",
    h("a.row", { href, "data-row": true }, text, h("div.meta", renderSessionCounts(session))),
  );
}

export function renderSessionCounts({ tool_count, blocked_count, ended }) {
  return [
    h("span.muted", `${formatCount(tool_count, "call")} ran`),
    blocked_count > 0 && renderBadge(`${blocked_count.toLocaleString("en")} denied`, "danger"),
    ended && renderBadge("Ended"),
  ];
}
