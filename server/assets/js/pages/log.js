// The log page: search, chain verification and export.

import { call, currentUser, getJson } from "../api.js";
import { METHOD_LABELS, renderEntryRow } from "../timeline/log-entry.js";
import { withErrorReporting } from "../ui/dialog.js";
import {
  h,
  renderButton,
  renderEmptyState,
  renderNotice,
  renderPageHeader,
  setChildren,
} from "../ui/dom.js";
import { downloadText } from "../ui/download.js";
import { renderField, renderInput, renderSelect, setOptions } from "../ui/form.js";
import { formatCount, formatMemberName } from "../ui/labels.js";
import { setQueryParam } from "../ui/query-params.js";
import { createRefresher, updateList, updateNode } from "../ui/update.js";
import { showAnchors } from "./anchors.js";

/** A longer chain is slow to verify, so it is verified only on request. */
const MAX_AUTO_VERIFY_ENTRIES = 200000;
const SEARCH_DEBOUNCE_MS = 250;

export function createLogPage({ query }) {
  const [list, emptyState] = [h("ol.card.entries", { "aria-label": "Entries" }), h("div")];
  const [chainStatus, anchors] = [h("div", { role: "status" }), h("div")];
  const moreButton = renderButton("Look further back", withErrorReporting(loadOlderEntries));
  let displayedPage = { entries: [] };
  let workspace;
  /** Live updates pause while older pages or text search results are displayed. */
  let isRefreshPaused = false;

  const fetchEntries = (before) => getJson("api/log", { ...Object.fromEntries(query), before });

  function showEntries(page) {
    displayedPage = page;
    const hasMore = page.next_before != null;
    updateList(list, page.entries, (entry) => renderEntryRow(entry, { linksToTask: true }));
    const emptyMessage = hasMore
      ? "Older entries have not been searched yet."
      : "Try other words or filters.";
    updateNode(
      emptyState,
      !page.entries.length && emptyMessage,
      (message) => message && renderEmptyState("No entries found", message),
    );
    moreButton.hidden = !hasMore;
  }
  const loadNewestEntries = createRefresher(() => fetchEntries(), showEntries);

  async function loadOlderEntries() {
    isRefreshPaused = true;
    const previousPage = displayedPage;
    const page = await fetchEntries(previousPage.next_before);
    if (displayedPage === previousPage)
      showEntries({ ...page, entries: [...previousPage.entries, ...page.entries] });
  }

  const setFilter = withErrorReporting((name, value) => {
    setQueryParam(query, name, value);
    isRefreshPaused = query.has("q");
    return loadNewestEntries();
  });
  let debounceTimer;
  const searchInput = renderInput({
    type: "search",
    value: query.get("q"),
    placeholder: "A name, an amount, any word",
    oninput() {
      clearTimeout(debounceTimer);
      debounceTimer = setTimeout(
        () => searchInput.isConnected && setFilter("q", searchInput.value),
        SEARCH_DEBOUNCE_MS,
      );
    },
  });
  const methodOptions = [...METHOD_LABELS].map(([method, label]) => [
    method,
    label[0].toUpperCase() + label.slice(1),
  ]);
  const methodSelect = renderSelect([["", "Anything"], ...methodOptions], query.get("method"), {
    onchange: () => setFilter("method", methodSelect.value),
  });
  const senderSelect = renderSelect([], null, {
    onchange: () => setFilter("from", senderSelect.value),
  });

  async function refresh() {
    if (!workspace) {
      workspace = await call("workspace.describe");
      const members = workspace.members.map(({ uri }) => [uri, formatMemberName(uri)]);
      setOptions(senderSelect, [["", "Anyone"], ...members], query.get("from"));
      showChainStatus(chainStatus, workspace);
      showAnchors(anchors);
    } else if (isRefreshPaused) return;
    isRefreshPaused = query.has("q");
    await loadNewestEntries();
  }

  const exportLink = h(
    "a.button",
    { href: "api/export", download: "chap-log.jsonl" },
    "Export the log",
  );
  const header = renderPageHeader(
    "Log",
    "Everything that happened in this workspace, newest first.",
    renderButton("Download a checkpoint", withErrorReporting(downloadCheckpoint)),
    exportLink,
  );
  const filters = h(
    "div.filters",
    { role: "search" },
    renderField("Search", searchInput),
    renderField("Who", senderSelect),
    renderField("Did what", methodSelect),
  );
  const taskFilterNotice =
    query.has("task_id") &&
    h("p", "Showing one task’s entries. ", h("a", { href: "#/log" }, "Show all"));
  return {
    title: "Log",
    node: h(
      "div.stack",
      header,
      chainStatus,
      anchors,
      filters,
      taskFilterNotice,
      list,
      emptyState,
      moreButton,
    ),
    refresh,
  };
}

async function downloadCheckpoint() {
  const { checkpoint, size } = await call("audit.checkpoint");
  downloadText(`${currentUser.workspace}-${size}.checkpoint`, checkpoint);
}

function showChainStatus(node, { audit_count, evidence_head }) {
  const showStatus = (tone, headline, detail, actionLabel) =>
    setChildren(
      node,
      renderNotice(
        `${tone}.space-between`,
        h("p", h("b", headline), " ", detail),
        actionLabel && renderButton(actionLabel, verifyChain, "link"),
      ),
    );
  async function verifyChain() {
    showStatus("neutral", "Checking the chain…");
    try {
      const { ok, entries_checked, entries_unchecked } = await call("audit.verify_chain");
      const checkedCountLabel = formatCount(entries_checked, "entry", "entries");
      if (ok)
        showStatus(
          "success",
          "The chain is intact.",
          `All ${checkedCountLabel} link up, each to the one before.`,
          "Check again",
        );
      else
        showStatus(
          "warning",
          "The chain covers part of the log.",
          `${checkedCountLabel} link up, and ${entries_unchecked} came before the chain began.`,
          "Check again",
        );
    } catch (error) {
      const isBroken = error.data?.seq != null;
      showStatus(
        "danger",
        isBroken ? "The chain is broken." : "The chain could not be checked.",
        error.message,
        "Check again",
      );
    }
  }
  if (!evidence_head)
    showStatus("warning", "This workspace keeps no chain.", "A changed entry would go unnoticed.");
  else if (audit_count <= MAX_AUTO_VERIFY_ENTRIES) verifyChain();
  else
    showStatus(
      "neutral",
      "The chain has not been checked.",
      `It has ${formatCount(audit_count, "entry", "entries")}.`,
      "Check it now",
    );
}
