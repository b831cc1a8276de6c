// The admin page for tokens, sign-in links and browser sessions.

import { call, getJson, sendRequest } from "../api.js";
import { openDialog, showToast, withErrorReporting } from "../ui/dialog.js";
import { h, renderBadge, renderButton } from "../ui/dom.js";
import { readText, renderField, renderInput, renderSelect } from "../ui/form.js";
import { formatMemberName, renderMemberName, truncateText } from "../ui/labels.js";
import { formatDateTime, renderRelativeTime } from "../ui/time.js";
import { createRefresher, updateList } from "../ui/update.js";
import { issueToken, renderAdminLayout } from "./admin.js";

const TOKEN_KIND_LABELS = {
  bearer: "Token",
  link: "Unused sign-in link",
  session: "Signed-in browser",
};
const SECONDS_PER_DAY = 86400;
const LIFETIME_OPTIONS = [
  ...[1, 30, 90, 365].map((days) => [
    String(days * SECONDS_PER_DAY),
    days === 1 ? "After a day" : `After ${days} days`,
  ]),
  ["", "Never"],
];

export function createTokensPage() {
  const list = h("ul.rows", { "aria-label": "Tokens" });
  const refresh = createRefresher(
    () => getJson("api/tokens"),
    ({ tokens }) => updateList(list, tokens, renderTokenRow),
  );

  function renderTokenRow(token) {
    const { id, uri, kind, label, created, expires } = token;
    const title = h(
      "div.meta",
      h("b.title", renderMemberName(uri)),
      renderBadge(TOKEN_KIND_LABELS[kind], kind === "bearer" ? "info" : "neutral"),
      label && h("span", truncateText(label, 120)),
    );
    const detail = h(
      "div.muted",
      h("code", id),
      " · made ",
      renderRelativeTime(created),
      expires ? ` · expires ${formatDateTime(expires)}` : " · never expires",
    );
    return h(
      "li.row",
      h("div.grow", title, detail),
      renderButton("Revoke", () => openRevokeDialog(token), "link.danger-text"),
    );
  }

  function openRevokeDialog({ id, uri }) {
    openDialog({
      title: "Revoke this?",
      body: h("p", "Whatever uses it to act as ", renderMemberName(uri), " loses access at once."),
      confirmLabel: "Revoke",
      tone: "danger",
      async submit() {
        await sendRequest("DELETE", `api/tokens/${encodeURIComponent(id)}`);
        showToast("Revoked.");
        await refresh();
      },
    });
  }

  async function openCreateDialog() {
    const { members } = await call("workspace.describe");
    const member = renderSelect(
      [["", "Choose a member"], ...members.map(({ uri }) => [uri, formatMemberName(uri)])],
      "",
      { required: true },
    );
    const [label, lifetime] = [
      renderInput(),
      renderSelect(LIFETIME_OPTIONS, String(90 * SECONDS_PER_DAY)),
    ];
    openDialog({
      title: "Create a token",
      body: [
        renderField("For", member),
        renderField("Label (optional)", label, "A reminder of what it is for."),
        renderField("Expires", lifetime),
      ],
      confirmLabel: "Create",
      async submit() {
        await issueToken({
          uri: member.value,
          label: readText(label),
          expires_in: Number(lifetime.value) || undefined,
        });
        await refresh();
      },
    });
  }

  const createButton = renderButton(
    "Create a token",
    withErrorReporting(openCreateDialog),
    "primary",
  );
  return {
    title: "Tokens",
    node: renderAdminLayout(
      "Tokens",
      "Everything that gives access to this workspace.",
      createButton,
      list,
    ),
    refresh,
  };
}
