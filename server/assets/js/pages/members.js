// The admin page for workspace members.

import { call, currentUser, isSignatureRequired, write } from "../api.js";
import { getProviderName, provider } from "../oidc.js";
import { getActivePasskeys } from "../passkeys.js";
import { openDialog, showToast, withErrorReporting } from "../ui/dialog.js";
import { h, renderBadge, renderButton } from "../ui/dom.js";
import { createChoiceGroup, readText, renderField, renderInput } from "../ui/form.js";
import { formatTitle, renderAvatar, renderMemberName, truncateText } from "../ui/labels.js";
import { formatDateTime, renderRelativeTime } from "../ui/time.js";
import { createRefresher, updateList } from "../ui/update.js";
import { formatPasskeyName } from "./account.js";
import { issueToken, renderAdminLayout } from "./admin.js";

const ROLE_HINT =
  "“admin” manages members, tokens and policy. “auditor” reads everything and writes nothing. " +
  "Any other role is only a label.";

export function createMembersPage() {
  const list = h("ul.rows", { "aria-label": "Members" });
  const refresh = createRefresher(
    () => call("workspace.describe"),
    ({ members }) => updateList(list, members, renderMemberRow),
  );
  const addButton = renderButton("Add a member", openAddMemberDialog, "primary");
  return {
    title: "Members",
    node: renderAdminLayout("Members", "The people and agents in this workspace.", addButton, list),
    refresh,
  };
}

function renderMemberRow(member) {
  const { uri, type, role, joined, display_name, paused } = member;
  const hasPasskey = getActivePasskeys(member).length > 0;
  const title = h(
    "div.meta",
    h("b.title", renderMemberName(uri), uri === currentUser.uri && " (you)"),
    renderBadge(truncateText(role, 60), role === "admin" ? "info" : "neutral"),
    hasPasskey && renderBadge("Passkey", "success"),
    paused && renderBadge("Paused", "warning"),
  );
  const detail = h(
    "div.muted",
    display_name && `${truncateText(display_name, 80)} · `,
    type === "human" ? "Person" : formatTitle(type),
    " · joined ",
    renderRelativeTime(joined),
  );
  const actions = [
    type === "human" &&
      renderButton(
        "Sign-in link",
        withErrorReporting(() => issueToken({ uri, link: true })),
        "link",
      ),
    uri !== currentUser.uri && [
      hasPasskey && renderButton("Revoke a passkey", () => openRevokePasskeyDialog(member), "link"),
      renderButton("Change role", () => openChangeRoleDialog(member), "link"),
      renderButton("Remove", () => openRemoveMemberDialog(member), "link.danger-text"),
    ],
  ];
  return h(
    "li.row",
    h("div.member.grow", renderAvatar(uri), h("div.grow", title, detail)),
    h("div.buttons.secondary-actions", actions),
  );
}

function openAddMemberDialog() {
  const typeChoices = createChoiceGroup(
    "Who is it?",
    "radio",
    [
      [
        "human",
        "A person",
        provider.issuer ? "Signs in with their account" : "Gets a sign-in link",
      ],
      ["agent", "An agent", "Gets a token, and cannot approve"],
      ["service", "A service", "Gets a token"],
    ],
    ["human"],
  );
  const [name, role] = [renderInput({ required: true }), renderInput()];
  openDialog({
    title: "Add a member",
    body: [
      typeChoices.node,
      renderField("Email address or name", name),
      renderField("Role (optional)", role, ROLE_HINT),
    ],
    confirmLabel: "Add",
    async submit() {
      const [type] = typeChoices.getSelectedValues();
      const uri = `${type}:${name.value.trim().replace(`${type}:`, "")}`;
      const link = type === "human";
      if (link && provider.issuer) return invitePerson(uri, readText(role));
      try {
        await issueToken({ uri, role: readText(role), link, readmit: true });
      } catch (error) {
        if (!isSignatureRequired(error)) throw error;
        // An admin with a passkey must sign the invitation, which the server cannot do.
        await write("workspace.invite", { uri, type, role: readText(role) });
        await issueToken({ uri, link });
      }
    },
  });
}

/** With an OIDC provider, an invited person joins on first sign-in and needs no link. */
async function invitePerson(uri, role) {
  const { members } = await call("workspace.describe");
  const isSamePerson = (member) => member.uri.toLowerCase() === uri.toLowerCase();
  if (members.some(isSamePerson)) throw new Error("They are a member already.");
  await write("workspace.invite", { uri, type: "human", role });
  showToast(`Invited. They can now sign in with ${getProviderName()}.`);
}

function openChangeRoleDialog({ uri, type, role: currentRole }) {
  const role = renderInput({ required: true, value: currentRole });
  openDialog({
    title: "Change role",
    body: [h("p", renderMemberName(uri)), renderField("Role", role, ROLE_HINT)],
    confirmLabel: "Save",
    async submit() {
      await write("workspace.invite", { uri, type, role: readText(role), members_only: true });
      showToast("The role is changed.");
    },
  });
}

function openRevokePasskeyDialog(member) {
  const toOption = (key) => [
    key.kid,
    formatPasskeyName(key),
    `Added ${formatDateTime(key.valid_from)}`,
  ];
  const passkeyChoices = createChoiceGroup(
    "Which one?",
    "radio",
    getActivePasskeys(member).map(toOption),
  );
  const reason = renderInput();
  openDialog({
    title: "Revoke a passkey?",
    body: [
      h(
        "p",
        "This signs them out everywhere. Once none is left, anyone who signs in as ",
        renderMemberName(member.uri),
        " can decide, and add one.",
      ),
      passkeyChoices.node,
      renderField("Reason (optional)", reason),
    ],
    confirmLabel: "Revoke",
    tone: "danger",
    async submit() {
      const [kid] = passkeyChoices.getSelectedValues();
      await write("participant.revoke_key", {
        target_uri: member.uri,
        kid,
        reason: readText(reason),
      });
      showToast("Revoked.");
    },
  });
}

function openRemoveMemberDialog({ uri }) {
  const reason = renderInput();
  openDialog({
    title: "Remove this member?",
    body: [
      h("p", renderMemberName(uri), " loses access at once. Their past decisions stand."),
      renderField("Reason (optional)", reason),
    ],
    confirmLabel: "Remove",
    tone: "danger",
    async submit() {
      await write("workspace.evict", { uri, reason: readText(reason) });
      showToast("The member is removed.");
    },
  });
}
