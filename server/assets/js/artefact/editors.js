// Type-preserving editors for JSON values.
//
// An editor is `{ node, readJson }`. `readJson` returns JSON text, so a number reaches the server's
// parser without rounding.

import { h, renderButton } from "../ui/dom.js";
import { renderInput, renderJsonTextarea, renderSelect, renderTextarea } from "../ui/form.js";
import { escapeHiddenCharacters, hasHiddenCharacters } from "../ui/hidden-characters.js";
import { formatTitle } from "../ui/labels.js";
import { isUnifiedDiff } from "./unified-diff.js";
import {
  getSortedEntries,
  isContainer,
  MAX_FIELD_DEPTH,
  renderFieldRow,
  renderKeyLabel,
} from "./view.js";

const JSON_NUMBER_PATTERN = String.raw`\s*-?(0|[1-9]\d*)(\.\d+)?([eE][+\-]?\d+)?\s*`;

export function createEditor(value, path = []) {
  const labelAttributes = { "aria-label": escapeHiddenCharacters(path.join(" › ")) || "Content" };
  if (typeof value === "string") return createTextEditor(value, labelAttributes);
  if (typeof value === "number") {
    const title = "A number such as 1250.75, with no commas or spaces";
    return createLiteralEditor(
      renderInput({
        ...labelAttributes,
        value: String(value),
        pattern: JSON_NUMBER_PATTERN,
        title,
        required: true,
      }),
    );
  }
  if (typeof value === "boolean")
    return createLiteralEditor(
      renderSelect({ true: "Yes", false: "No" }, String(value), labelAttributes),
    );
  if (!isContainer(value) || !Object.keys(value).length || path.length >= MAX_FIELD_DEPTH) {
    return createJsonEditor(value, labelAttributes);
  }
  return Array.isArray(value) ? createArrayEditor(value, path) : createObjectEditor(value, path);
}

const createLiteralEditor = (control) => ({ node: control, readJson: () => control.value });

function createTextEditor(text, labelAttributes) {
  const control = renderTextarea({
    ...labelAttributes,
    value: text,
    rows: Math.min(text.split("\n").length, 20),
  });
  control.className = isUnifiedDiff(text) ? "json" : "autosize";
  // A textarea normalises line endings to "\n", which must not count as an edit.
  const initialValue = control.value;
  const lineEnding = text.includes("\r\n") ? "\r\n" : "\n";
  const hint =
    hasHiddenCharacters(text) && h("p.hint", "This text holds characters that this box hides.");
  const readString = () =>
    control.value === initialValue ? text : control.value.replaceAll("\n", lineEnding);
  return { node: h("div", control, hint), readJson: () => JSON.stringify(readString()) };
}

function createJsonEditor(value, labelAttributes) {
  const control = renderJsonTextarea(value);
  Object.assign(control, { ariaLabel: labelAttributes["aria-label"], required: true, rows: 1 });
  const hint = h("p.hint", 'Written as JSON: put text in "quotes".');
  return { node: h("div", control, hint), readJson: () => `${control.value}\n` };
}

function createObjectEditor(object, path) {
  const members = getSortedEntries(object).map(([key, value]) => ({
    key,
    value,
    ...createEditor(value, [...path, formatTitle(key)]),
  }));
  const rows = members.map(({ key, node, value }) =>
    renderFieldRow(renderKeyLabel(key), node, value),
  );
  const readMembers = () =>
    members.map((member) => `${JSON.stringify(member.key)}:${member.readJson()}`);
  return { node: h("dl.fields", rows), readJson: () => `{${readMembers().join(",")}}` };
}

function createArrayEditor(values, path) {
  const list = h("ol.items");
  const editors = new Set();
  let createdCount = 0;
  function addItem(value) {
    const itemPath = [...path, `item ${++createdCount}`];
    const editor = createEditor(value, itemPath);
    const removeItem = () => {
      editors.delete(editor);
      row.remove();
      addButton.focus();
    };
    const labelAttributes = {
      "aria-label": escapeHiddenCharacters(`Remove ${itemPath.join(" › ")}`),
    };
    const row = h(
      "li",
      h("div.removable", editor.node, renderButton("Remove", removeItem, "link", labelAttributes)),
    );
    editors.add(editor);
    list.append(row);
    return row;
  }
  const addBlankItem = () =>
    addItem(createBlankValue(values.at(-1)))
      .querySelector("input, textarea, select")
      .focus();
  const addButton = renderButton("Add an item", addBlankItem, "link");
  values.forEach(addItem);
  const readJson = () => `[${Array.from(editors, (editor) => editor.readJson()).join(",")}]`;
  return { node: h("div", list, addButton), readJson };
}

/** Returns a value with the structure of `value` and empty leaves. */
function createBlankValue(value) {
  if (Array.isArray(value)) return value.slice(0, 1).map(createBlankValue);
  if (!isContainer(value)) return { string: "", number: 0, boolean: false }[typeof value] ?? null;
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [key, createBlankValue(item)]),
  );
}
