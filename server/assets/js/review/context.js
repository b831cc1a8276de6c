// Renders a review's caution and routing hints.

import { call } from "../api.js";
import { renderValue } from "../artefact/view.js";
import { h, renderCard, renderDisclosure, renderNotice } from "../ui/dom.js";
import { getSessionHref, toText, truncateText } from "../ui/labels.js";

const HINT_LABELS = { reason: "Reason", mcp_server: "MCP server", correlation_id: "Session" };

export function renderCautionNotice(caution) {
  return (
    caution && renderNotice("danger.caution", h("p", h("b", "Check before you decide. "), caution))
  );
}

/** Returns whether the session in `routing_hints.correlation_id` is in this workspace. */
export async function hasSession({ routing_hints }) {
  const correlation_id = routing_hints?.correlation_id;
  if (typeof correlation_id !== "string") return false;
  // An invalid hint must not prevent the review from rendering.
  const result = await call("evidence.describe", { correlation_id }).catch(() => ({}));
  return result.session != null;
}

export function renderHintsCard([hints, hasLocalSession]) {
  const entries = Object.entries(hints ?? {});
  if (!entries.length) return null;
  function renderHintRow([name, label]) {
    if (hints[name] == null) return null;
    const text = h("bdi", truncateText(toText(hints[name]), 600));
    const isLink = name === "correlation_id" && hasLocalSession;
    const value = isLink ? h("a", { href: getSessionHref(hints[name]) }, text) : text;
    return h("div", h("dt", label), h("dd", value));
  }
  const otherHints = entries.filter(([name]) => !Object.hasOwn(HINT_LABELS, name));
  const rows = Object.entries(HINT_LABELS).map(renderHintRow).filter(Boolean);
  return renderCard(
    "Context from the agent",
    h(
      "p.hint.source-note",
      "The agent supplied this. It is not checked, and not part of what you approve.",
    ),
    rows.length > 0 && h("dl.properties", rows),
    otherHints.length > 0 &&
      renderDisclosure(h("summary", "More context"), () =>
        renderValue(Object.fromEntries(otherHints)),
      ),
  );
}
