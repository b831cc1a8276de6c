// Renders the server's diff of two artefact versions.

import { h, renderBadge, renderDisclosure } from "../ui/dom.js";
import { formatCount } from "../ui/labels.js";
import { renderKeyLabel, renderValue } from "./view.js";

const PAGE_SIZE = 50;
/** Above this combined length, both strings are rendered separately and truncated. */
const MAX_INLINE_DIFF_LENGTH = 100000;
const SPAN_TAGS = { equal: "span", delete: "del", insert: "ins" };

export function renderChanges(changes) {
  const remainingChanges = changes.slice(PAGE_SIZE);
  return [
    h("ul.changes", changes.slice(0, PAGE_SIZE).map(renderChange)),
    remainingChanges.length > 0 &&
      renderDisclosure(h("summary", formatCount(remainingChanges.length, "more change")), () =>
        renderChanges(remainingChanges),
      ),
  ];
}

function renderChange({ op, path, before = null, after = null, spans }) {
  const operationBadge =
    (op === "add" && renderBadge("Added", "success")) ||
    (op === "remove" && renderBadge("Removed", "danger"));
  const body =
    spans && before.length + after.length <= MAX_INLINE_DIFF_LENGTH
      ? h(
          "div.text",
          spans.map(({ tag, text }) => h(SPAN_TAGS[tag], text)),
        )
      : h(
          "div.replacement",
          op !== "add" && h("del", renderValue(before)),
          op === "replace" && h("span.muted", "→"),
          op !== "remove" && h("ins", renderValue(after)),
        );
  return h("li", h("div.path", renderPathLabel(path), " ", operationBadge), body);
}

/** Converts the JSON Pointer `/lines/0/price` to "Lines › item 1 › Price". */
export function renderPathLabel(path) {
  if (!path) return "Everything";
  return path
    .split("/")
    .slice(1)
    .map((segment, index) => [index > 0 && " › ", renderSegmentLabel(segment)]);
}

function renderSegmentLabel(segment) {
  if (segment === "-") return "new item";
  if (segment === "*") return "any item";
  if (/^\d{1,6}$/.test(segment)) return `item ${Number(segment) + 1}`;
  return renderKeyLabel(segment.replaceAll("~1", "/").replaceAll("~0", "~"));
}
