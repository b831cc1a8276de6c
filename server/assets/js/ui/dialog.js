// Modal dialogs and toasts.

import { renderStepUpPrompt } from "../oidc.js";
import { h, renderButton } from "./dom.js";
import { renderForm } from "./form.js";

const TOAST_DURATION_MS = 5000;
let dialogCount = 0;

/** Opens a modal that closes when `submit` resolves, and shows the error if it rejects. */
export function openDialog({
  title,
  body,
  confirmLabel,
  submit,
  tone,
  dismissLabel = "Cancel",
  isWide,
}) {
  const id = `dialog-${++dialogCount}`;
  const dialog = h(isWide ? "dialog.wide" : "dialog", {
    "aria-labelledby": id,
    onclose: () => dialog.remove(),
  });
  const content = renderForm({
    body: [h("h2", { id, tabindex: -1 }, title), body],
    cancelButton: renderButton(dismissLabel, () => dialog.close()),
    confirmLabel,
    tone,
    async submit() {
      await submit();
      dialog.close();
    },
  });
  dialog.append(content);
  document.body.append(dialog);
  dialog.showModal();
  // A wide dialog starts with content to read, so focus must not scroll it out of view.
  dialog.querySelector(isWide ? "h2" : "h2 ~ * :is(input, textarea, select)")?.focus();
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

export function showToast(message) {
  const node = h("p.toast", message);
  document.getElementById("toasts").replaceChildren(node);
  setTimeout(() => node.remove(), TOAST_DURATION_MS);
}

/** Wraps an event handler outside a form, so that its errors appear in a toast or dialog. */
export function withErrorReporting(action) {
  return async (...args) => {
    try {
      await action(...args);
    } catch (error) {
      const body = renderStepUpPrompt(error);
      if (body) openDialog({ title: "Confirm that it is you", body });
      else showToast(error.message);
    }
  };
}
