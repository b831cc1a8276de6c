// Highlights and numbers the lines of a unified diff. Every line keeps its prefix.

import { h } from "../ui/dom.js";

const HUNK_HEADER = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/m;

export const isUnifiedDiff = (text) => HUNK_HEADER.test(text);

/** Returns a function that renders consecutive chunks and tracks line numbers across them. */
export function createDiffRenderer() {
  let [oldLine, oldRemaining, newLine, newRemaining] = [0, 0, 0, 0];
  function renderLine(text) {
    const hunk = text.match(HUNK_HEADER);
    if (hunk) {
      [oldLine, oldRemaining, newLine, newRemaining] = hunk
        .slice(1)
        .map((number) => Number(number ?? 1));
      return renderRow("hunk-header", text);
    }
    // Inside a hunk, "+++" starts an added line, not a file header.
    const isOutsideHunk = oldRemaining <= 0 && newRemaining <= 0;
    if (isOutsideHunk && /^(--- |\+\+\+ |[^-+ ])/.test(text)) return renderRow("file-header", text);
    if (text.startsWith("\\")) return renderRow("unchanged", text);
    const [isAdded, isRemoved] = [text.startsWith("+"), text.startsWith("-")];
    if (!isAdded) oldRemaining--;
    if (!isRemoved) newRemaining--;
    const kind = (isAdded && "added") || (isRemoved && "removed") || "unchanged";
    return renderRow(kind, text, !isAdded && oldLine++, !isRemoved && newLine++);
  }
  return (chunk) =>
    h(
      "div.unified-diff",
      chunk
        .replace(/\r?\n$/, "")
        .split(/\r?\n/)
        .map(renderLine),
    );
}

function renderRow(kind, text, oldLineNumber, newLineNumber) {
  const renderLineNumber = (value) => h("span.line-number", { "aria-hidden": "true" }, value);
  return h(
    `div.${kind}`,
    renderLineNumber(oldLineNumber),
    renderLineNumber(newLineNumber),
    h("code", text),
  );
}
