// Re-renders only changed nodes, so that live updates preserve focus and selection.

import { setChildren } from "./dom.js";

const renderedSignatures = new WeakMap();

/** Replaces the children of `node` with `render(data)` if `data` has changed. */
export function updateNode(node, data, render) {
  const signature = JSON.stringify([data]);
  if (renderedSignatures.get(node) === signature) return;
  const hadFocus = node.contains(document.activeElement);
  renderedSignatures.set(node, signature);
  setChildren(node, render(data));
  // Focus the container: on a button, the next key press could trigger an unintended action.
  if (hadFocus) {
    node.tabIndex = -1;
    node.focus({ preventScroll: true });
  }
}

/** Reconciles the children of `list` with `items`, reusing the nodes of unchanged items. */
export function updateList(list, items, render) {
  const signatures = items.map((item) => JSON.stringify(item));
  const focusedLink = list.contains(document.activeElement) && document.activeElement.href;
  const reusableChildren = new Map();
  for (const child of [...list.children]) {
    if (signatures.includes(renderedSignatures.get(child)))
      reusableChildren.set(renderedSignatures.get(child), child);
    else child.remove();
  }
  items.forEach((item, index) => {
    const child = reusableChildren.get(signatures[index]) ?? render(item);
    renderedSignatures.set(child, signatures[index]);
    if (list.children[index] !== child) list.insertBefore(child, list.children[index] ?? null);
  });
  if (focusedLink && !list.contains(document.activeElement)) {
    [...list.querySelectorAll("a")].find((link) => link.href === focusedLink)?.focus();
  }
}

/** Returns a function that runs `loadData`, then `render`, and discards out-of-order results. */
export function createRefresher(loadData, render) {
  let lastStartedId = 0;
  let lastRenderedId = 0;
  return async () => {
    const requestId = ++lastStartedId;
    const data = await loadData();
    if (requestId < lastRenderedId) return;
    lastRenderedId = requestId;
    render(data);
  };
}
