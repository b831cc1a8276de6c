// The account page, which manages the current user's passkeys.

import { currentUser, fetchOwnPasskeys, write } from "../api.js";
import { createPasskey, getPasskeyOrigin, getUnsupportedReason } from "../passkeys.js";
import { openDialog, showToast } from "../ui/dialog.js";
import { h, renderButton, renderEmptyState, renderNotice, renderPageHeader } from "../ui/dom.js";
import { readText, renderField, renderInput } from "../ui/form.js";
import { formatMemberName, toText, truncateText } from "../ui/labels.js";
import { renderRelativeTime } from "../ui/time.js";
import { createRefresher, updateList, updateNode } from "../ui/update.js";

const LOOPBACK_ADDRESSES = ["127.0.0.1", "[::1]"];

export const formatPasskeyName = ({ jwk }) => truncateText(toText(jwk.label ?? "Passkey"), 80);

export function createAccountPage() {
  const [list, statusNode] = [h("ul.rows", { "aria-label": "Passkeys" }), h("div")];
  let activePasskeys = [];
  const refresh = createRefresher(fetchOwnPasskeys, (passkeys) => {
    activePasskeys = passkeys;
    updateList(list, activePasskeys, renderPasskeyRow);
    updateNode(statusNode, activePasskeys.length, renderPasskeyStatus);
  });

  function renderPasskeyRow(key) {
    const detail = h(
      "div.muted",
      "Added ",
      renderRelativeTime(key.valid_from),
      ` · works at ${getPasskeyOrigin(key)}`,
    );
    return h(
      "li.row",
      h("div.grow", h("b.title", formatPasskeyName(key)), detail),
      renderButton("Revoke", () => openRevokeDialog(key), "link.danger-text"),
    );
  }

  function openAddDialog() {
    const label = renderInput({ maxlength: 80, placeholder: "Work laptop" });
    let createdJwk;
    openDialog({
      title: "Add a passkey",
      body: [
        h(
          "p",
          activePasskeys.length
            ? "You are asked twice: to make the new passkey, and then to confirm it with one that you have."
            : "From then on, each of your decisions needs it. If you lose it, an admin must revoke it.",
        ),
        renderField("Name (optional)", label, "It goes on the log, which every member can read."),
      ],
      confirmLabel: "Add",
      async submit() {
        // Reused on retry, so that no orphaned passkey remains on the authenticator.
        createdJwk ??= await createPasskey(
          `${formatMemberName(currentUser.uri)} (${currentUser.workspace})`,
          activePasskeys,
        );
        await write("participant.add_key", { jwk: { ...createdJwk, label: readText(label) } });
        showToast("The passkey is added.");
        await refresh();
      },
    });
  }

  function openRevokeDialog(key) {
    openDialog({
      title: "Revoke this passkey?",
      body: [
        h("p", h("b", formatPasskeyName(key)), " signs nothing more. What it has signed stands."),
        h("p", "You will be signed out everywhere, here too."),
        activePasskeys.length === 1 &&
          renderNotice("warning", "It is your last, so anyone who signs in as you can decide."),
      ],
      confirmLabel: "Revoke",
      tone: "danger",
      async submit() {
        await write("participant.revoke_key", { target_uri: currentUser.uri, kid: key.kid });
        showToast("Revoked.");
        await refresh();
      },
    });
  }

  const header = renderPageHeader(
    "Your passkeys",
    "Sign your decisions with your fingerprint, face or PIN.",
    !getUnsupportedReason() && renderButton("Add a passkey", openAddDialog, "primary"),
  );
  return {
    title: "Your passkeys",
    node: h(
      "div.stack",
      header,
      getUnsupportedReason() && renderUnsupportedNotice(),
      statusNode,
      list,
    ),
    refresh,
  };
}

function renderPasskeyStatus(passkeyCount) {
  if (!passkeyCount)
    return renderEmptyState(
      "No passkey yet",
      "Anyone with your session or token can decide as you.",
    );
  return renderNotice(
    "success",
    h(
      "p",
      h("b", "Your decisions need a passkey. "),
      "Your session or token alone cannot make them.",
      passkeyCount === 1 && " Add a spare, in case you lose this one.",
    ),
  );
}

function renderUnsupportedNotice() {
  const localhostUrl = new URL(location);
  localhostUrl.hostname = "localhost";
  const isLoopback = LOOPBACK_ADDRESSES.includes(location.hostname);
  return renderNotice(
    "warning",
    h("p", getUnsupportedReason()),
    isLoopback &&
      h(
        "p",
        "On this computer, sign in at ",
        h("a", { href: localhostUrl }, localhostUrl.host),
        ".",
      ),
  );
}
