// Keyboard shortcuts. A decision shortcut only opens a dialog, which requires confirmation.

import { getPreference } from "./preferences.js";
import { openDialog } from "./ui/dialog.js";
import { h } from "./ui/dom.js";

const ROUTES_BY_KEY = { i: "#/", r: "#/requests", l: "#/log", s: "#/insights" };
const SHORTCUT_GROUPS = {
  Anywhere: [
    ["g i", "Go to the inbox"],
    ["g r", "Go to requests"],
    ["g l", "Go to the log"],
    ["g s", "Go to insights"],
    ["?", "List the shortcuts"],
  ],
  "In the inbox and the log": [
    ["j", "Next row"],
    ["k", "Previous row"],
    ["Enter", "Open the row"],
    ["/", "Filter or search"],
  ],
  "On a review": [
    ["a", "Approve"],
    ["e", "Edit"],
    ["v", "Ask for a revision"],
    ["r", "Reject"],
    ["n", "Next review"],
    ["Ctrl Enter", "Confirm (⌘ Enter on a Mac)"],
    ["Esc", "Cancel"],
  ],
};

/** `getPageShortcuts` returns the current page's handlers, by key. */
export function listenForShortcuts(getPageShortcuts) {
  let previousKey;
  addEventListener("keydown", (event) => {
    const isTyping = event.target.closest?.("input, textarea, select");
    const isModified = event.ctrlKey || event.metaKey || event.altKey;
    if (isTyping || isModified || document.querySelector("dialog[open]")) return;
    if (getPreference("shortcuts") === "off") return;
    const actions = {
      "?": openShortcutsDialog,
      "/": () => document.querySelector(".filters :is(input, select)")?.focus(),
      j: () => moveFocus(1),
      k: () => moveFocus(-1),
      ...getPageShortcuts(),
    };
    const route = ROUTES_BY_KEY[event.key];
    const action =
      previousKey === "g" ? route && (() => location.assign(route)) : actions[event.key];
    previousKey = event.key;
    if (!action) return;
    event.preventDefault();
    action();
  });
}

function moveFocus(offset) {
  const rows = [...document.querySelectorAll("[data-row]")];
  rows[Math.max(0, rows.indexOf(document.activeElement) + offset)]?.focus();
}

export function openShortcutsDialog() {
  const renderShortcut = ([keys, description]) => {
    const keyNodes = keys.split(" ").map((key) => h("kbd", key));
    return h("div", h("dt", description), h("dd", keyNodes));
  };
  const renderGroup = ([name, shortcuts]) =>
    h("section", h("h3", name), h("dl.shortcuts", shortcuts.map(renderShortcut)));
  openDialog({
    title: "Keyboard shortcuts",
    body: Object.entries(SHORTCUT_GROUPS).map(renderGroup),
    dismissLabel: "Close",
  });
}
