// The navigation bar shared by all pages.

import { call, currentUser, getJson, isAdmin, sendRequest } from "./api.js";
import { countRequests } from "./pages/requests.js";
import { getPreference, setPreference } from "./preferences.js";
import { openShortcutsDialog } from "./shortcuts.js";
import { closeDialogs, openDialog, showToast } from "./ui/dialog.js";
import { h, renderButton, setChildren } from "./ui/dom.js";
import { renderField, renderSelect } from "./ui/form.js";
import { formatMemberName, renderAvatar } from "./ui/labels.js";

const MAX_BADGE_COUNT = 99;
const SECTIONS = [
  ["inbox", "Inbox", "#/"],
  ["requests", "Requests", "#/requests"],
  ["sessions", "Sessions", "#/sessions"],
  ["log", "Log", "#/log"],
  ["insights", "Insights", "#/insights"],
  ["admin", "Admin", "#/members"],
];

const countBadges = { inbox: h("span.count"), requests: h("span.count") };
const connectionStatus = h("p.offline", { role: "status" });
const sectionLinks = new Map(
  SECTIONS.map(([name, label, href]) => [name, h("a", { href }, label, countBadges[name])]),
);

export function mountShell(message) {
  const header = document.getElementById("header");
  const logo = h("img", { src: "icon.svg", alt: "", width: 26, height: 26 });
  const accountButton = h(
    "button.account",
    { type: "button", onclick: openAccountDialog },
    renderAvatar(currentUser.uri),
    h("span.visually-hidden", `Account: ${formatMemberName(currentUser.uri)}`),
    h("span", { "aria-hidden": "true" }, formatMemberName(currentUser.uri)),
  );
  const brand = h(
    "a.brand",
    { href: "#/" },
    logo,
    h("b", "CHAP"),
    h("span", currentUser.workspace),
  );
  const nav = h("nav", { "aria-label": "Sections" }, [...sectionLinks.values()]);
  setChildren(header, h("div.navbar", brand, nav, accountButton), connectionStatus);
  sectionLinks.get("admin").hidden = !isAdmin();
  sectionLinks.get("sessions").hidden = true;
  header.hidden = false;
  if (message) showToast(message);
}

export function setActiveSection(section) {
  for (const [name, link] of sectionLinks) link.ariaCurrent = name === section ? "page" : null;
}

export function showConnectionStatus(isConnected) {
  setChildren(
    connectionStatus,
    !isConnected && "The server is out of reach, so this page may be behind. Retrying…",
  );
}

export async function refreshShell() {
  const [identity, { tasks }, pending, hasSessions] = await Promise.all([
    getJson("api/me"),
    call("task.list", { reviewer: currentUser.uri, limit: MAX_BADGE_COUNT + 1 }),
    call("workspace.pending"),
    !sectionLinks.get("sessions").hidden || hasAnySession(),
  ]);
  // Another tab may have replaced the session cookie with another member's.
  if (identity.uri !== currentUser.uri || identity.workspace !== currentUser.workspace)
    location.reload();
  currentUser.role = identity.role;
  sectionLinks.get("admin").hidden = !isAdmin();
  sectionLinks.get("sessions").hidden = !hasSessions;
  showCount(countBadges.inbox, tasks.length);
  showCount(countBadges.requests, countRequests(pending));
}

async function hasAnySession() {
  return (await call("evidence.sessions", { limit: 1 })).sessions.length > 0;
}

function showCount(badge, count) {
  setChildren(badge, count > MAX_BADGE_COUNT ? `${MAX_BADGE_COUNT}+` : count > 0 && count);
}

function openAccountDialog() {
  const renderPreferenceSelect = (name, options) =>
    renderSelect(options, getPreference(name), {
      onchange: ({ target }) => setPreference(name, target.value),
    });
  openDialog({
    title: "Your account",
    body: [
      h(
        "p",
        "Signed in as ",
        h("b", formatMemberName(currentUser.uri)),
        ` (${currentUser.role}) in ${currentUser.workspace}.`,
      ),
      renderField(
        "Theme",
        renderPreferenceSelect("theme", {
          system: "Match my device",
          light: "Light",
          dark: "Dark",
        }),
      ),
      renderField(
        "Keyboard shortcuts",
        renderPreferenceSelect("shortcuts", { on: "On", off: "Off" }),
      ),
      h(
        "div.buttons.secondary-actions",
        h("a.button.link", { href: "#/account", onclick: closeDialogs }, "Your passkeys"),
        renderButton("List the shortcuts", openShortcutsDialog, "link"),
      ),
    ],
    dismissLabel: "Close",
    confirmLabel: "Sign out",
    tone: "plain",
    async submit() {
      await sendRequest("DELETE", "api/session");
      location.reload();
    },
  });
}
