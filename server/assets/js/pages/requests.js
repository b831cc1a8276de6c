// The requests page: pending whispers, handoffs, deliberations and unsettled claims.

import { call, currentUser, write } from "../api.js";
import { openResolveDialog } from "../review/decisions.js";
import { openDialog, showToast, withErrorReporting } from "../ui/dialog.js";
import { h, renderBadge, renderButton, renderEmptyState, renderPageHeader } from "../ui/dom.js";
import { createChoiceGroup, readText, renderField, renderTextarea } from "../ui/form.js";
import {
  formatRule,
  formatTitle,
  getTaskHref,
  renderMemberName,
  toText,
  truncateText,
} from "../ui/labels.js";
import { renderDeadline, renderRelativeTime } from "../ui/time.js";
import { createRefresher, updateList, updateNode } from "../ui/update.js";

/** A more recent claim is probably still executing, so it is not counted. */
const OVERDUE_CLAIM_MS = 60000;
const VOTE_BADGES = {
  yea: ["Yes", "success"],
  nay: ["No", "danger"],
  abstain: ["Abstained", "neutral"],
};

const hasVoted = ({ votes }) => votes.some(({ voter }) => voter === currentUser.uri);
const isAwaitingOwnVote = (deliberation) =>
  deliberation.participants.includes(currentUser.uri) && !hasVoted(deliberation);
const renderTaskLink = (id, label = "See the task") =>
  id && h("a", { href: getTaskHref(id) }, label);
const formatText = (value) => truncateText(toText(value), 4000);

function filterOwnRequests({ whispers, handoffs, deliberations, unsettled_claims, addressed_ids }) {
  const isAddressed = ({ id }) => addressed_ids.includes(id);
  return [
    whispers.filter(isAddressed),
    handoffs.filter(isAddressed),
    deliberations.filter(({ participants, opener }) =>
      [...participants, opener].includes(currentUser.uri),
    ),
    unsettled_claims,
  ];
}

export function countRequests(pending) {
  const [whispers, handoffs, deliberations, claims] = filterOwnRequests(pending);
  const overdueClaims = claims.filter(
    ({ claimed_at }) => Date.now() - Date.parse(claimed_at) > OVERDUE_CLAIM_MS,
  );
  return (
    whispers.length +
    handoffs.length +
    deliberations.filter(isAwaitingOwnVote).length +
    overdueClaims.length
  );
}

export function createRequestsPage() {
  const sections = [
    ["Questions", renderWhisperCard],
    ["Handoffs", renderHandoffCard],
    ["Votes", renderDeliberationCard],
    ["Runs with no result", renderClaimCard],
  ].map(([title, render]) => {
    const list = h("div.stack");
    return { list, render, node: h("section.stack.tight", h("h2", title), list) };
  });
  const emptyState = h("div");
  const refresh = createRefresher(
    () => call("workspace.pending"),
    (pending) => {
      const groups = filterOwnRequests(pending);
      sections.forEach(({ node, list, render }, index) => {
        node.hidden = !groups[index].length;
        updateList(list, groups[index], (item) => render(item, submitCall));
      });
      updateNode(
        emptyState,
        !groups.flat().length,
        (isEmpty) =>
          isEmpty &&
          renderEmptyState(
            "Nothing else waits for you",
            "Questions, handoffs and votes appear here.",
          ),
      );
    },
  );
  async function submitCall(method, params, successMessage) {
    const result = await write(method, params);
    showToast(typeof successMessage === "function" ? successMessage(result) : successMessage);
    refresh().catch(() => {});
  }
  const header = renderPageHeader(
    "Requests",
    "Questions, handoffs and votes that wait for you, and runs that never reported back.",
  );
  return {
    title: "Requests",
    node: h(
      "div.stack.loose",
      header,
      sections.map(({ node }) => node),
      emptyState,
    ),
    refresh,
  };
}

function renderRequestCard(title, meta, body, buttons) {
  return h(
    "article.card.stack.tight",
    h("h3.text", title),
    h("div.meta", meta),
    body,
    h("div.buttons", buttons),
  );
}

/** Renders a button that opens a dialog with one text field and passes its value to `submit`. */
function renderPromptButton({ action, tone, label, required, context }, submit) {
  return renderButton(
    action,
    () => {
      const textInput = renderTextarea({ required });
      openDialog({
        title: action,
        body: [context && h("p.text", context), renderField(label, textInput)],
        confirmLabel: action,
        submit: () => submit(readText(textInput)),
      });
    },
    tone,
  );
}

function renderWhisperCard(whisper, submitCall) {
  const { id, asker, asked_at, deadline_ms, default_if_lapsed, task_id, urgency } = whisper;
  const options = (whisper.options ?? []).filter((option) => option?.id != null);
  const formatOptionLabel = (option) => truncateText(toText(option.label ?? option.id), 200);
  const submitAnswer = (params) =>
    submitCall("whisper.answer", { whisper_id: id, ...params }, "Your answer is sent.");
  const question = formatText(whisper.question);
  const buttons = options.length
    ? options.map((option) =>
        renderButton(
          formatOptionLabel(option),
          withErrorReporting(() => submitAnswer({ answer_option: option.id })),
        ),
      )
    : renderPromptButton(
        {
          action: "Answer",
          tone: "primary",
          label: "Your answer",
          required: true,
          context: question,
        },
        (text) => submitAnswer({ answer: text }),
      );
  const defaultOption = options.find((option) => option.id === default_if_lapsed);
  return renderRequestCard(
    question,
    [
      urgency !== "low" && renderBadge(`${formatTitle(urgency)} urgency`, "warning"),
      renderDeadline(Date.parse(asked_at) + deadline_ms),
      h("span", "From ", renderMemberName(asker)),
      renderTaskLink(task_id),
    ],
    h(
      "p.muted",
      "If nobody answers in time: ",
      h("bdi", defaultOption ? formatOptionLabel(defaultOption) : formatText(default_if_lapsed)),
    ),
    buttons,
  );
}

function renderHandoffCard({ id, proposer, proposed_at, summary, tasks }, submitCall) {
  const renderTaskItem = ({ task_id, title, status_summary, next_action, blockers }) =>
    h(
      "li",
      renderTaskLink(task_id, formatText(title ?? task_id)),
      status_summary && h("small", formatText(status_summary)),
      next_action && h("small", "Next: ", formatText(next_action)),
      blockers?.length > 0 &&
        h("small", "Blocked by: ", formatText(blockers.map(toText).join(", "))),
    );
  const acceptHandoff = () =>
    submitCall("handoff.accept", { handoff_id: id }, "The work is now yours.");
  return renderRequestCard(
    formatText(summary ?? "Will you take this over?"),
    h("span", "From ", renderMemberName(proposer), ", ", renderRelativeTime(proposed_at)),
    h("ul.bullets", tasks.map(renderTaskItem)),
    [
      renderButton("Take it over", withErrorReporting(acceptHandoff), "primary"),
      renderPromptButton({ action: "Decline", label: "Reason (optional)" }, (reason) =>
        submitCall("handoff.decline", { handoff_id: id, reason }, "Declined."),
      ),
    ],
  );
}

function renderDeliberationCard(deliberation, submitCall) {
  const { id, question, opener, participants, rule, deadline, votes, comments, task_id } =
    deliberation;
  const renderVote = ({ voter, vote, comment, veto_invoked }) =>
    h(
      "li",
      renderMemberName(voter),
      " ",
      renderBadge(...VOTE_BADGES[vote]),
      veto_invoked && [" ", renderBadge("Veto", "danger")],
      comment && h("q", formatText(comment)),
    );
  const renderComment = ({ from, text }) =>
    h("li", renderMemberName(from), " commented", h("q", formatText(text)));
  const passCondition = rule.startsWith("quorum:")
    ? `a majority of at least ${rule.slice(7)} votes is in favour`
    : formatRule(rule);
  const weightedCondition =
    rule.startsWith("weighted_vote") && `votes in favour weigh ${rule.split(":")[1]} or more`;
  return renderRequestCard(
    formatText(question ?? "A vote"),
    [
      deadline && renderDeadline(deadline),
      h("span", "From ", renderMemberName(opener)),
      renderTaskLink(task_id),
    ],
    [
      h(
        "p.muted",
        `${votes.length} of ${participants.length} voted. It passes if ${weightedCondition || passCondition}.`,
      ),
      h("ul.bullets", votes.map(renderVote), comments.map(renderComment)),
    ],
    [
      isAwaitingOwnVote(deliberation) &&
        renderButton("Vote", () => openVoteDialog(deliberation, submitCall), "primary"),
      renderPromptButton({ action: "Comment", label: "Your comment", required: true }, (comment) =>
        submitCall(
          "deliberate.comment",
          { deliberation_id: id, comment },
          "Your comment is added.",
        ),
      ),
      (opener === currentUser.uri || votes.length === participants.length) &&
        renderButton("Close the vote", () => openCloseVoteDialog(id, submitCall)),
    ],
  );
}

function openVoteDialog({ id, question, veto }, submitCall) {
  const options = [
    ["yea", "Yes"],
    ["nay", "No"],
    ["abstain", "Abstain"],
  ];
  if (veto?.[currentUser.uri]) options.push(["veto", "No, and use my veto"]);
  const [choice, comment] = [createChoiceGroup("Your vote", "radio", options), renderTextarea()];
  openDialog({
    title: "Cast your vote",
    body: [
      question && h("p.text", formatText(question)),
      choice.node,
      renderField("Comment (optional)", comment),
    ],
    confirmLabel: "Vote",
    submit() {
      const [vote] = choice.getSelectedValues();
      const ballot = vote === "veto" ? { vote: "nay", veto_invoked: true } : { vote };
      return submitCall(
        "deliberate.vote",
        { deliberation_id: id, ...ballot, comment: readText(comment) },
        "Your vote is recorded.",
      );
    },
  });
}

function openCloseVoteDialog(id, submitCall) {
  openDialog({
    title: "Close the vote?",
    body: h("p", "The votes so far are counted, and nobody can vote afterwards."),
    confirmLabel: "Close and count",
    submit: () =>
      submitCall(
        "deliberate.close",
        { deliberation_id: id },
        ({ outcome }) => `The vote is closed: ${outcome}.`,
      ),
  });
}

function renderClaimCard({ task_id, claimed_by, claimed_at }, submitCall) {
  return renderRequestCard(
    [renderMemberName(claimed_by), " has not reported back"],
    [h("span", "Started ", renderRelativeTime(claimed_at)), renderTaskLink(task_id)],
    h("p.muted", "It is still running, or it stopped partway. It is never run again by itself."),
    renderButton("Record what happened", () => openResolveDialog({ id: task_id }, submitCall)),
  );
}
