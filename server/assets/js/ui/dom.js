// DOM builders. Every string becomes a text node, with its hidden characters marked.

import { markHiddenCharacters } from "./hidden-characters.js";

/** `h("a.button", { href }, "Label")`. The attributes are optional, and `onx` adds a listener. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) node.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "value") node.value = value ?? "";
    else if (value != null && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  return appendChildren(node, children);
}

export function appendChildren(node, ...children) {
  for (const child of children.flat(Number.POSITIVE_INFINITY)) {
    if (child instanceof Node) node.append(child);
    else if (child != null && child !== false) {
      for (const part of markHiddenCharacters(String(child))) if (part) node.append(part);
    }
  }
  return node;
}

export function setChildren(node, ...children) {
  node.replaceChildren();
  return appendChildren(node, children);
}

export function renderButton(label, onclick, tone = "plain", attributes = {}) {
  return h(`button.button.${tone}`, { type: "button", onclick, ...attributes }, label);
}

export const renderBadge = (label, tone = "neutral") => h(`span.badge.${tone}`, label);
export const renderNotice = (tone, ...children) => h(`div.notice.${tone}`, children);
export const renderCard = (title, ...children) => h("section.card", h("h2", title), children);
export const renderEmptyState = (title, detail) =>
  h("div.card.empty-state", h("h2", title), h("p", detail));

export function renderPageHeader(title, detail, ...actions) {
  const text = h("div", h("h1", title), h("p.muted", detail));
  return h("div.page-header", text, h("div.buttons", actions));
}

export function renderTabs(label, links, currentHref) {
  const renderTab = ([href, text]) =>
    h("a", { href, "aria-current": href === currentHref && "page" }, text);
  return h("nav.tabs", { "aria-label": label }, links.map(renderTab));
}

/** Returns a `<details>` element that calls `renderContent` when it is first opened. */
export function renderDisclosure(summary, renderContent) {
  const details = h("details", summary);
  details.addEventListener("toggle", () => appendChildren(details, renderContent()), {
    once: true,
  });
  return details;
}
