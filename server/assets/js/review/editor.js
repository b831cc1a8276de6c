// The form for editing an artefact, as fields or as JSON.

import { fetchDiff, parseJson } from "../api.js";
import { createEditor } from "../artefact/editors.js";
import { isContainer, renderKeyLabel, renderValue } from "../artefact/view.js";
import { withErrorReporting } from "../ui/dialog.js";
import { h, renderButton, setChildren } from "../ui/dom.js";
import { renderField, renderForm, renderJsonTextarea } from "../ui/form.js";
import { formatTitle } from "../ui/labels.js";

/** Above this many values, only the JSON editor is offered. */
const MAX_FORM_FIELDS = 300;

export function renderEditForm({ artefact, editable, onCancel, onChanges }) {
  const editorContainer = h("div");
  const modeToggle = renderButton("", withErrorReporting(switchMode), "link");
  const original = editable == null ? artefact : (artefact?.[editable] ?? null);
  let isJson;
  let readValue;

  function showEditor(value, preferJson) {
    const fitsForm = countValues(value) <= MAX_FORM_FIELDS;
    isJson = preferJson || !fitsForm;
    const editor = isJson
      ? createJsonEditor(value)
      : createEditor(value, editable == null ? [] : [formatTitle(editable)]);
    readValue = () => parseJson(editor.readJson());
    setChildren(editorContainer, editor.node);
    setChildren(modeToggle, isJson ? "Edit as fields" : "Edit as JSON");
    modeToggle.hidden = !fitsForm;
  }
  async function switchMode() {
    if (node.reportValidity()) showEditor(await readValue(), !isJson);
  }
  async function submit() {
    const edited =
      editable == null ? await readValue() : { ...artefact, [editable]: await readValue() };
    const diff = await fetchDiff(artefact, edited);
    if (!diff.changes.length) throw new Error("You have not changed anything yet.");
    onChanges(diff);
  }

  showEditor(original, false);
  const node = renderForm({
    body: [
      h("div.card-header", h("h2", "Edit the proposal"), modeToggle),
      renderReadOnlyFields(artefact, editable),
      editorContainer,
    ],
    cancelButton: renderButton("Cancel", onCancel),
    confirmLabel: "Review changes",
    submit,
  });
  return node;
}

function renderReadOnlyFields(artefact, editable) {
  if (editable == null) return null;
  const readOnlyEntries = Object.entries(artefact ?? {}).filter(([key]) => key !== editable);
  return [
    readOnlyEntries.length > 0 && renderValue(Object.fromEntries(readOnlyEntries)),
    h("p.muted", "You can change only ", h("b", renderKeyLabel(editable)), ":"),
  ];
}

function createJsonEditor(value) {
  const control = renderJsonTextarea(value);
  Object.assign(control, { rows: 14, required: true });
  return { node: renderField("JSON", control), readJson: () => control.value };
}

function countValues(value) {
  if (!isContainer(value)) return 1;
  return Object.values(value).reduce((sum, item) => sum + countValues(item), 1);
}
