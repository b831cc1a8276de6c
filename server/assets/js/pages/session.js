// The timeline of one coding agent session.

import { call } from "../api.js";
import { renderEventRow } from "../timeline/session-event.js";
import { withErrorReporting } from "../ui/dialog.js";
import { appendChildren, h, renderButton } from "../ui/dom.js";
import { formatAgentName, truncateText } from "../ui/labels.js";
import { renderRelativeTime } from "../ui/time.js";
import { updateNode } from "../ui/update.js";
import { renderSessionCounts } from "./sessions.js";

export function createSessionPage({ id }) {
  const [heading, summary] = [h("h1"), h("div.meta")];
  const timeline = h("ol.card.entries.events", { "aria-label": "Events" });
  /** Events are append-only, so a refresh re-reads only the last displayed page. */
  let lastPage = { renderedCount: 0 };
  const moreButton = renderButton(
    "Show later events",
    withErrorReporting(() => {
      if (lastPage.nextCursor != null) lastPage = { cursor: lastPage.nextCursor, renderedCount: 0 };
      return refresh();
    }),
  );

  async function readLastPage() {
    const requestedPage = lastPage;
    if (requestedPage.nextCursor != null) return;
    const { events, next_cursor } = await call("evidence.read", {
      correlation_id: id,
      cursor: requestedPage.cursor,
    });
    if (events.length < requestedPage.renderedCount || requestedPage !== lastPage) return;
    appendChildren(timeline, events.slice(requestedPage.renderedCount).map(renderEventRow));
    Object.assign(requestedPage, { renderedCount: events.length, nextCursor: next_cursor });
    moreButton.hidden = next_cursor == null;
  }

  async function refresh() {
    const describeRequest = call("evidence.describe", { correlation_id: id });
    const [{ session }] = await Promise.all([describeRequest, readLastPage()]);
    if (!timeline.children.length) throw new Error("This workspace holds no such session.");
    page.title = session ? `${formatAgentName(session.host_id)} session` : "Session";
    updateNode(heading, page.title, (title) => title);
    updateNode(summary, session, () => session && renderSummary(session));
  }

  const backLink = h("a.back-link", { href: "#/sessions" }, "← Sessions");
  const page = {
    node: h("div.stack", h("div", backLink, heading, summary), timeline, moreButton),
    refresh,
  };
  return page;
}

function renderSummary(session) {
  const { started_at, cwd } = session;
  const directory = cwd && [" in ", h("code", h("bdi", truncateText(cwd, 200)))];
  return [
    h("span", "Started ", renderRelativeTime(started_at), directory),
    renderSessionCounts(session),
  ];
}
