// Renders any JSON value as fields, text or a unified diff.

import { appendChildren, h, renderButton } from "../ui/dom.js";
import { formatCount, formatTitle, isSnakeCase, toText, truncateText } from "../ui/labels.js";
import { createDiffRenderer, isUnifiedDiff } from "./unified-diff.js";

/** Deeper values are rendered as JSON, because indentation would leave too little width. */
export const MAX_FIELD_DEPTH = 4;
/** Limits one rendering pass, so that a large artefact cannot block the main thread. */
const createRenderBudget = () => ({ values: 400, characters: 30000 });
const MAX_LABEL_LENGTH = 200;
const INITIAL_CHUNK_LENGTH = 6000;
const NEXT_CHUNK_LENGTH = 50000;
const PRIORITY_KEYS = [
  "tool",
  "arguments",
  "title",
  "subject",
  "name",
  "to",
  "payee",
  "amount",
  "currency",
];

export const isContainer = (value) => typeof value === "object" && value !== null;

export function renderValue(value, depth = 0, budget = createRenderBudget()) {
  if (typeof value === "string" && value.trim()) return renderText(value, budget);
  if (typeof value === "number") return h("span.number", String(value));
  if (!isContainer(value) || !Object.keys(value).length)
    return h("span.placeholder", formatPlaceholder(value));
  if (depth >= MAX_FIELD_DEPTH) return renderJson(value, budget);
  return renderContainer(value, depth, budget);
}

export function renderJson(value, budget = createRenderBudget()) {
  return renderInChunks(JSON.stringify(value, null, 2), budget, (text) => h("pre", text));
}

/** Quotes keys that are not snake_case, so that distinct keys have distinct labels. */
export function renderKeyLabel(key) {
  if (key.length > MAX_LABEL_LENGTH)
    return renderInChunks(`"${key}"`, createRenderBudget(), (chunk) => h("code", chunk));
  return isSnakeCase(key) ? formatTitle(key) : h("code", `"${key}"`);
}

/** Sorts `PRIORITY_KEYS` first and multi-line strings last. */
export function getSortedEntries(object) {
  const getRank = ([key, value]) => {
    if (typeof value === "string" && value.includes("\n")) return PRIORITY_KEYS.length + 1;
    return PRIORITY_KEYS.includes(key) ? PRIORITY_KEYS.indexOf(key) : PRIORITY_KEYS.length;
  };
  return Object.entries(object).sort((left, right) => getRank(left) - getRank(right));
}

/** Renders a single-line summary for a list row. */
export function renderPreview(value) {
  if (!isContainer(value) || Array.isArray(value)) return truncateText(toText(value), 160);
  const renderPair = ([key, item]) =>
    h(
      "span.pair",
      h("span.muted", formatTitle(key)),
      " ",
      h("bdi", truncateText(toText(item), 60)),
    );
  const isSingleLine = ([, item]) => !toText(item).includes("\n");
  const pairs = getPreviewFields(value);
  return (pairs.some(isSingleLine) ? pairs.filter(isSingleLine) : pairs)
    .slice(0, 3)
    .map(renderPair);
}

/** Summarises a tool call by its `arguments`, and a nested object by its `name`. */
function getPreviewFields(object) {
  const isToolCall = typeof object.tool === "string" && isContainer(object.arguments);
  return getSortedEntries(isToolCall ? object.arguments : object).map(([key, item]) => [
    key,
    item?.name ?? item,
  ]);
}

function formatPlaceholder(value) {
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (typeof value === "string") {
    return value ? `Blank text (${formatCount(value.length, "character")})` : "Empty text";
  }
  if (Array.isArray(value)) return "Empty list";
  return value == null ? "No value" : "No fields";
}

function renderText(text, budget) {
  const renderChunk = isUnifiedDiff(text) ? createDiffRenderer() : (chunk) => h("div.text", chunk);
  return renderInChunks(text, budget, renderChunk);
}

function renderInChunks(text, budget, renderChunk) {
  const node = h("div");
  function appendChunk(start, size) {
    const end = findChunkEnd(text, start, size);
    appendChildren(node, renderChunk(text.slice(start, end)));
    budget.characters -= end - start;
    if (end === text.length) return;
    const label = `Show more (${formatCount(text.length - end, "character")} left)`;
    node.append(renderMoreButton(label, () => appendChunk(end, NEXT_CHUNK_LENGTH)));
  }
  appendChunk(0, INITIAL_CHUNK_LENGTH);
  return node;
}

/** Prefers a line boundary, and never splits a surrogate pair. */
function findChunkEnd(text, start, size) {
  const maxEnd = start + size;
  if (maxEnd >= text.length) return text.length;
  const lineEnd = text.lastIndexOf("\n", maxEnd) + 1;
  if (lineEnd > start + size / 2) return lineEnd;
  return text.codePointAt(maxEnd - 1) > 0xffff ? maxEnd + 1 : maxEnd;
}

function renderContainer(value, depth, initialBudget) {
  const isArray = Array.isArray(value);
  const entries = isArray ? [...value.entries()] : getSortedEntries(value);
  const list = h(isArray ? "ol.items" : "dl.fields");
  const node = h("div", list);
  function appendEntries(start, budget) {
    let index = start;
    for (; index < entries.length && budget.values > 0 && budget.characters > 0; index++) {
      const [key, item] = entries[index];
      budget.values--;
      budget.characters -= String(key).length;
      const view = renderValue(item, depth + 1, budget);
      list.append(isArray ? h("li", view) : renderFieldRow(renderKeyLabel(key), view, item));
    }
    if (index === entries.length) return;
    const label = `Show more (${formatCount(entries.length - index, isArray ? "item" : "field")} left)`;
    node.append(renderMoreButton(label, () => appendEntries(index, createRenderBudget())));
  }
  appendEntries(0, initialBudget);
  return node;
}

export function renderFieldRow(label, view, value) {
  const isWide = typeof value === "string" ? isUnifiedDiff(value) : hasContainers(value);
  return h(isWide ? "div.wide" : "div", h("dt", label), h("dd", view));
}

const hasContainers = (value) => isContainer(value) && Object.values(value).some(isContainer);

function renderMoreButton(label, onExpand) {
  const moreButton = renderButton(
    label,
    () => {
      moreButton.remove();
      onExpand();
    },
    "show-more",
  );
  return moreButton;
}
