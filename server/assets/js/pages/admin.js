// Layout and dialogs shared by the admin pages.

import { sendRequest } from "../api.js";
import { openDialog, showToast, withErrorReporting } from "../ui/dialog.js";
import { h, renderButton, renderPageHeader, renderTabs } from "../ui/dom.js";
import { renderField, renderInput } from "../ui/form.js";
import { renderMemberName } from "../ui/labels.js";
import { formatDateTime } from "../ui/time.js";

const TABS = [
  ["#/members", "Members"],
  ["#/tokens", "Tokens"],
  ["#/policy", "Policy"],
];

export function renderAdminLayout(title, detail, actions, ...content) {
  const [href] = TABS.find(([, label]) => label === title);
  return h(
    "div.stack",
    renderTabs("Admin", TABS, href),
    renderPageHeader(title, detail, actions),
    content,
  );
}

/** Creates a token or sign-in link and displays its secret, which cannot be retrieved later. */
export async function issueToken(grant) {
  const { secret, link, token } = await sendRequest("POST", "api/tokens", grant);
  const secretInput = renderInput({
    value: link ?? secret,
    readonly: true,
    onfocus: () => secretInput.select(),
  });
  const copySecret = withErrorReporting(async () => {
    secretInput.select();
    if (!navigator.clipboard) return showToast("Press Ctrl C to copy it.");
    await navigator.clipboard.writeText(secretInput.value);
    copyButton.textContent = "Copied";
  });
  const copyButton = renderButton("Copy", copySecret, "primary");
  const usageHint = link
    ? `It works once, until ${formatDateTime(token.expires)}.`
    : "Keep it as you would a password.";
  openDialog({
    title: link ? "Send this sign-in link" : "Copy this token now",
    body: [
      h("p", "Whoever has it can act as ", renderMemberName(token.uri), ". It is not shown again."),
      renderField(link ? "Sign-in link" : "Token", secretInput, usageHint),
      h("div", copyButton),
    ],
    dismissLabel: "Done",
  });
}
