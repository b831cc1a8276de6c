// Renders how many log entries each witness and timestamp authority has anchored.

import { call } from "../api.js";
import { h, renderBadge, renderButton, renderNotice, setChildren } from "../ui/dom.js";
import { formatCount, truncateText } from "../ui/labels.js";
import { renderRelativeTime } from "../ui/time.js";

/** The log page does not await this, because the first checkpoint of a long log is slow. */
export async function showAnchors(node) {
  const refreshButton = renderButton("Refresh", () => showAnchors(node), "link");
  const showStatus = (tone, headline, detail) =>
    setChildren(
      node,
      renderNotice(`${tone}.space-between`, h("p", h("b", headline), " ", detail), refreshButton),
    );
  const hadFocus = node.contains(document.activeElement);
  try {
    const { size, anchors } = await call("audit.checkpoint");
    if (anchors.length) {
      const header = h("div.card-header", h("h2", "Who vouches for this log"), refreshButton);
      const rows = anchors.map((anchor) => renderAnchorRow(anchor, size));
      setChildren(
        node,
        h("section.card", header, h("ul.anchors", { "aria-label": "Anchors" }, rows)),
      );
    } else {
      const hint = "Keep a checkpoint elsewhere, so that a rewritten log would show.";
      showStatus("neutral", "No witness vouches for this log.", hint);
    }
  } catch (error) {
    showStatus("warning", "No checkpoint could be made.", error.message);
  }
  if (hadFocus) refreshButton.focus();
}

function renderAnchorRow({ by, size, at, timestamp }, logSize) {
  const kind = renderBadge(timestamp ? "Timestamp authority" : "Witness");
  const progressBar = h("progress", { max: logSize, "aria-hidden": "true", value: size });
  const coverage = `${size.toLocaleString("en")} of ${formatCount(logSize, "entry", "entries")}`;
  return h(
    "li.meta",
    h("span.grow", h("b.title", truncateText(by, 120)), " ", kind),
    h("span.quorum", progressBar, h("span", coverage, ", ", renderRelativeTime(at))),
  );
}
