// Renders the artefact under review.

import { renderChanges } from "../artefact/changes.js";
import { isContainer, renderJson, renderValue } from "../artefact/view.js";
import { h, renderButton, renderDisclosure, renderNotice, setChildren } from "../ui/dom.js";
import { hasHiddenCharacters } from "../ui/hidden-characters.js";

/** Returns the pending artefact, or the output or input of a task that has no review. */
export function getTaskContent(task) {
  return (task.review ? task.pending_artefact : (task.output ?? task.input)) ?? null;
}

/** `changes` is the diff from the previously displayed version, if there was one. */
export function renderProposal(task, changes) {
  const content = getTaskContent(task);
  const body = h("div.artefact", renderValue(content));
  let isJson = false;
  const modeToggle = renderButton(
    "Show as JSON",
    () => {
      isJson = !isJson;
      setChildren(body, isJson ? renderJson(content) : renderValue(content));
      setChildren(modeToggle, isJson ? "Show as fields" : "Show as JSON");
    },
    "link",
  );
  const hasDistinctInput = ![JSON.stringify(content), "{}"].includes(
    JSON.stringify(task.input ?? {}),
  );
  return [
    changes?.length > 0 &&
      h(
        "section.stack.recent-changes",
        h("h2", "What changed since you looked"),
        renderChanges(changes),
      ),
    h("div.card-header", h("h2", task.review ? "Proposal" : "Content"), modeToggle),
    containsHiddenCharacters(content) &&
      renderNotice(
        "warning",
        "This holds characters that are invisible or that reorder text. Each is marked with its code. They can be used to disguise what a text says.",
      ),
    body,
    hasDistinctInput &&
      renderDisclosure(h("summary", "What the task began with"), () => renderValue(task.input)),
  ];
}

function containsHiddenCharacters(value) {
  if (typeof value === "string") return hasHiddenCharacters(value);
  return (
    isContainer(value) &&
    Object.entries(value).some(
      ([key, item]) => hasHiddenCharacters(key) || containsHiddenCharacters(item),
    )
  );
}
