// Forms and their controls.

import { renderStepUpPrompt } from "../oidc.js";
import { h, renderNotice, setChildren } from "./dom.js";
import { escapeHiddenCharacters } from "./hidden-characters.js";

let controlCount = 0;
export const generateControlId = () => `control-${++controlCount}`;

/** Renders a form that allows one submission at a time and shows any error from `submit`. */
export function renderForm({ body, confirmLabel, cancelButton, submit, tone = "primary" }) {
  const errorAlert = h("div", { role: "alert" });
  const submitButton = confirmLabel && h(`button.button.${tone}`, { type: "submit" }, confirmLabel);
  async function onsubmit(event) {
    event.preventDefault();
    if (!submitButton || submitButton.ariaDisabled) return;
    submitButton.ariaDisabled = "true";
    setChildren(errorAlert);
    try {
      await submit();
    } catch (error) {
      setChildren(errorAlert, renderNotice("danger", renderStepUpPrompt(error) ?? error.message));
      errorAlert.scrollIntoView({ block: "nearest" });
    }
    submitButton.ariaDisabled = null;
  }
  function onkeydown(event) {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    node.requestSubmit();
  }
  const buttons = h("div.buttons.align-end", cancelButton, submitButton);
  const node = h("form.stack", { onsubmit, onkeydown }, body, errorAlert, buttons);
  return node;
}

export function renderField(label, control, hint) {
  control.id = generateControlId();
  const hintNode = hint && h("p.hint", { id: generateControlId() }, hint);
  if (hintNode) control.setAttribute("aria-describedby", hintNode.id);
  return h("div.field", h("label", { for: control.id }, label), control, hintNode);
}

export const renderInput = (attributes) => h("input", { autocomplete: "off", ...attributes });
export const renderTextarea = (attributes) => h("textarea", { rows: 3, ...attributes });

export function renderJsonTextarea(value) {
  return h("textarea.json", { value: JSON.stringify(value, null, 2), spellcheck: "false" });
}

/** `options` maps each value to its label, as an object or as pairs. */
export function renderSelect(options, selectedValue, attributes = {}) {
  return setOptions(h("select", attributes), options, selectedValue);
}

export function setOptions(node, options, selectedValue) {
  const pairs = Array.isArray(options) ? options : Object.entries(options);
  const renderOption = ([value, label]) =>
    new Option(escapeHiddenCharacters(label), value, false, value === selectedValue);
  return setChildren(node, pairs.map(renderOption));
}

/** Creates a radio or checkbox group. Each of `options` is `[value, label, hint?]`. */
export function createChoiceGroup(legend, type, options, initialValues = []) {
  const name = generateControlId();
  const inputs = options.map(([value]) =>
    h("input", { type, name, required: type === "radio", checked: initialValues.includes(value) }),
  );
  const labels = options.map(([, label, hint], index) =>
    h("label.choice", inputs[index], h("span", label, hint && h("small", hint))),
  );
  return {
    node: h("fieldset", h("legend", legend), labels),
    getSelectedValues: () =>
      options.filter((_, index) => inputs[index].checked).map(([value]) => value),
  };
}

/** Returns the trimmed value, or undefined if it is blank, so that the parameter is omitted. */
export const readText = (control) => control.value.trim() || undefined;

export function readList(control) {
  const items = control.value.split(",").map((item) => item.trim());
  return items.some(Boolean) ? items.filter(Boolean) : undefined;
}
