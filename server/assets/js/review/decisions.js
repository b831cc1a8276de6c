// The confirmation dialog for each decision.
//
// Each function takes the displayed task and `submitCall(method, params, successMessage)`.

import { call, currentUser } from "../api.js";
import { renderChanges } from "../artefact/changes.js";
import { openDialog } from "../ui/dialog.js";
import { h, renderNotice } from "../ui/dom.js";
import {
  createChoiceGroup,
  readList,
  readText,
  renderField,
  renderInput,
  renderSelect,
  renderTextarea,
} from "../ui/form.js";
import { formatCount, formatMemberName, renderMemberName } from "../ui/labels.js";
import { renderCautionNotice } from "./context.js";

/** Dialog openers, by action name. */
export const DECISION_DIALOGS = {
  approve: openApproveDialog,
  reject: openRejectDialog,
  askForRevision: openRevisionDialog,
  abstain: openAbstainDialog,
  escalate: openEscalateDialog,
  revoke: openRevokeDialog,
  resolve: openResolveDialog,
};

const buildDecisionParams = (task) => ({
  task_id: task.id,
  approved_artefact_digest: task.artefact_digest,
});

function createCommentFields(label, required) {
  const [commentInput, tagsInput] = [renderTextarea({ required }), renderInput()];
  return {
    node: [
      renderField(label, commentInput),
      renderField(
        "Tags (optional)",
        tagsInput,
        "Separate tags with commas. They are counted in Insights.",
      ),
    ],
    getComment: () =>
      readText(commentInput) ?? (required ? throwRequiredFieldError(label) : undefined),
    getTags: () => readList(tagsInput),
  };
}

function throwRequiredFieldError(label) {
  throw new Error(`Please fill in “${label}”.`);
}

export function openApproveDialog(task, submitCall, { isTruncated }) {
  const commentFields = createCommentFields("Note (optional)", false);
  const remainingApprovalCount = task.approvals_needed - task.review.approvers.length - 1;
  const effect =
    remainingApprovalCount > 0
      ? `After yours, it needs ${formatCount(remainingApprovalCount, "more approval")}.`
      : [renderMemberName(task.assignee), " may then go ahead with exactly what you saw."];
  openDialog({
    title: "Approve this?",
    body: [
      renderCautionNotice(task.review.caution),
      h("p", effect),
      isTruncated && renderNotice("warning", "Part of it is still folded away behind “Show more”."),
      commentFields.node,
    ],
    confirmLabel: "Approve",
    tone: "success",
    submit: () =>
      submitCall(
        "decide.approve",
        {
          ...buildDecisionParams(task),
          comment: commentFields.getComment(),
          tags: commentFields.getTags(),
        },
        "Your approval is recorded.",
      ),
  });
}

export function openOverrideDialog(task, submitCall, { changes, patch }) {
  const commentFields = createCommentFields("Why did you change it?", true);
  const intent = createChoiceGroup(
    "What kind of change is it?",
    "radio",
    [
      [true, "A refinement", "The same decision, done better"],
      [false, "A substitution", "A different decision"],
    ],
    [true],
  );
  const reapprovalNotice =
    task.approvals_needed > 1 &&
    renderNotice(
      "info",
      "Everyone else must approve your version, even those who approved the earlier one.",
    );
  openDialog({
    title: "Check your changes",
    isWide: true,
    body: [
      renderCautionNotice(task.review.caution),
      renderChanges(changes),
      reapprovalNotice,
      commentFields.node,
      intent.node,
    ],
    dismissLabel: "Keep editing",
    confirmLabel: "Approve with changes",
    tone: "success",
    submit() {
      const [intent_preserved] = intent.getSelectedValues();
      const params = {
        ...buildDecisionParams(task),
        diff: patch,
        rationale: commentFields.getComment(),
        tags: commentFields.getTags(),
        intent_preserved,
      };
      return submitCall("decide.override", params, "Your edit is recorded.");
    },
  });
}

export function openRejectDialog(task, submitCall) {
  const commentFields = createCommentFields("Reason", true);
  openDialog({
    title: "Reject this?",
    body: [
      h("p", "It will not be carried out, and ", renderMemberName(task.assignee), " is told why."),
      commentFields.node,
    ],
    confirmLabel: "Reject",
    tone: "danger",
    submit: () =>
      submitCall(
        "decide.reject",
        {
          ...buildDecisionParams(task),
          comment: commentFields.getComment(),
          tags: commentFields.getTags(),
        },
        "Your rejection is recorded.",
      ),
  });
}

export function openRevisionDialog(task, submitCall) {
  const commentFields = createCommentFields("What should change?", true);
  openDialog({
    title: "Ask for a revision",
    body: [
      h("p", renderMemberName(task.assignee), " gets your note, and can send a new draft."),
      commentFields.node,
    ],
    confirmLabel: "Send back",
    submit() {
      const params = {
        ...buildDecisionParams(task),
        comment: commentFields.getComment(),
        tags: commentFields.getTags(),
        request_revision: true,
      };
      return submitCall("decide.reject", params, "Sent back for a revision.");
    },
  });
}

export function openAbstainDialog(task, submitCall) {
  const reason = renderTextarea({ required: true });
  const category = renderSelect({
    out_of_authority: "It is beyond my authority",
    conflict_of_interest: "I have a conflict of interest",
    insufficient_evidence: "I lack the facts to judge",
    other: "Something else",
  });
  openDialog({
    title: "Abstain from this?",
    body: [
      h(
        "p",
        "The other reviewers can still decide. If too few of them remain, the review ends and nothing is carried out.",
      ),
      renderField("Why can you not decide?", category),
      renderField("Reason", reason),
    ],
    confirmLabel: "Abstain",
    submit: () =>
      submitCall(
        "abstain.declare",
        { ...buildDecisionParams(task), reason: readText(reason), category: category.value },
        "Your abstention is recorded.",
      ),
  });
}

export async function openEscalateDialog(task, submitCall) {
  const { members } = await call("workspace.describe");
  const candidates = members.filter(({ type, uri }) => type === "human" && uri !== task.assignee);
  const toOption = ({ uri, role }) => [
    uri,
    formatMemberName(uri) + (uri === currentUser.uri ? " (you)" : ""),
    role,
  ];
  const reviewers = createChoiceGroup("Who should decide?", "checkbox", candidates.map(toOption));
  const reason = renderTextarea();
  openDialog({
    title: "Escalate this",
    body: [
      h("p", "The same proposal goes to the people you choose, as a new review."),
      reviewers.node,
      renderField("Note (optional)", reason),
    ],
    confirmLabel: "Escalate",
    submit() {
      if (!reviewers.getSelectedValues().length) throw new Error("Choose at least one person.");
      const new_task = {
        assignee: task.assignee,
        input: task.input,
        reviewers: reviewers.getSelectedValues(),
      };
      return submitCall(
        "escalate.raise",
        { original_task_id: task.id, new_task, reason: readText(reason) },
        "Escalated.",
      );
    },
  });
}

export function openRevokeDialog(task, submitCall) {
  const reason = renderTextarea();
  openDialog({
    title: "Take back the approval?",
    body: [
      h("p", "This works only until ", renderMemberName(task.assignee), " starts on it."),
      renderField("Reason (optional)", reason),
    ],
    confirmLabel: "Take back",
    tone: "danger",
    submit: () =>
      submitCall(
        "decide.revoke",
        { task_id: task.id, reason: readText(reason) },
        "The approval is taken back.",
      ),
  });
}

export function openResolveDialog(task, submitCall) {
  const result = createChoiceGroup("Did it take effect?", "radio", [
    [true, "Yes, it took effect"],
    [false, "No, it did not"],
  ]);
  const note = renderTextarea({ required: true });
  openDialog({
    title: "Record what happened",
    body: [
      h("p", "Check in the system where it was to run. Whichever you answer, it is not run again."),
      result.node,
      renderField("How do you know?", note),
    ],
    confirmLabel: "Record",
    submit: () =>
      submitCall(
        "task.resolve",
        { task_id: task.id, succeeded: result.getSelectedValues()[0], note: readText(note) },
        "Recorded.",
      ),
  });
}
