// Hash router.
//
// A page is `{ title, node, refresh?, shortcuts? }`. `refresh` loads and renders its data: once
// before the page is shown, and again after each log change.

import { isAdmin } from "./api.js";
import { createAccountPage } from "./pages/account.js";
import { createInboxPage } from "./pages/inbox.js";
import { createInsightsPage } from "./pages/insights.js";
import { createLogPage } from "./pages/log.js";
import { createMembersPage } from "./pages/members.js";
import { createPolicyPage } from "./pages/policy.js";
import { createRequestsPage } from "./pages/requests.js";
import { createSessionPage } from "./pages/session.js";
import { createSessionsPage } from "./pages/sessions.js";
import { createTaskPage } from "./pages/task.js";
import { createTokensPage } from "./pages/tokens.js";
import { setActiveSection } from "./shell.js";
import { closeDialogs } from "./ui/dialog.js";
import { h } from "./ui/dom.js";
import { escapeHiddenCharacters } from "./ui/hidden-characters.js";

const ROUTES = new Map([
  ["", { createPage: createInboxPage, section: "inbox" }],
  ["task", { createPage: createTaskPage, section: "inbox" }],
  ["requests", { createPage: createRequestsPage, section: "requests" }],
  ["sessions", { createPage: createSessionsPage, section: "sessions" }],
  ["session", { createPage: createSessionPage, section: "sessions" }],
  ["account", { createPage: createAccountPage }],
  ["log", { createPage: createLogPage, section: "log" }],
  ["insights", { createPage: createInsightsPage, section: "insights" }],
  ["members", { createPage: createMembersPage, section: "admin" }],
  ["tokens", { createPage: createTokensPage, section: "admin" }],
  ["policy", { createPage: createPolicyPage, section: "admin" }],
]);

let currentPage;
let latestNavigationId = 0;
let refreshCount = 0;

export const getPageShortcuts = () => currentPage?.shortcuts ?? {};

export async function refreshPage() {
  refreshCount++;
  await currentPage?.refresh?.();
}

export async function handleNavigation() {
  const [navigationId, initialRefreshCount] = [++latestNavigationId, refreshCount];
  const [path, search] = location.hash.replace(/^#\/?/, "").split("?");
  const [name, id = ""] = path.split("/");
  const route = ROUTES.get(name);
  const page = await loadPage(route, id, new URLSearchParams(search));
  if (navigationId !== latestNavigationId) return;
  setActiveSection(route?.section);
  showPage(page);
  // A change that arrived during loading refreshed the previous page, not this one.
  if (refreshCount !== initialRefreshCount) refreshPage().catch(() => {});
}

async function loadPage(route, id, query) {
  if (!route) return createErrorPage("There is no such page", "Check the address.");
  if (route.section === "admin" && !isAdmin()) {
    return createErrorPage("This page is for admins", "Ask an admin of your workspace for help.");
  }
  try {
    const page = route.createPage({ id: decodeURIComponent(id), query });
    await page.refresh();
    return page;
  } catch (error) {
    return createErrorPage("This page could not be shown", error.message);
  }
}

export function showPage(page) {
  currentPage = page;
  closeDialogs();
  document.title = `${escapeHiddenCharacters(page.title)} · CHAP`;
  document.getElementById("page").replaceChildren(page.node);
  scrollTo(0, 0);
  const heading = page.node.querySelector("h1");
  heading.tabIndex = -1;
  heading.focus({ preventScroll: true });
}

function createErrorPage(title, message) {
  const backLink = h("a.button", { href: "#/" }, "Go to the inbox");
  return { title, node: h("div.card.empty-state", h("h1", title), h("p", message), backLink) };
}
