// Dialogs for editing a policy rule or group.

import { openDialog } from "../ui/dialog.js";
import { createChoiceGroup, readText, renderField, renderInput, renderSelect } from "../ui/form.js";
import { formatMemberName, formatRule } from "../ui/labels.js";

const RULE_PRESETS = ["any_one_approves", "quorum:2", "quorum:3", "quorum:4", "all_approve"];

const getHumanUris = (members) =>
  members.filter(({ type }) => type === "human").map(({ uri }) => uri);

/** `selectedUris` remain as options even if they are not members yet. */
function createMemberPicker(legend, availableUris, selectedUris = []) {
  const options = [...new Set([...availableUris, ...selectedUris])].map((uri) => [
    uri,
    formatMemberName(uri),
  ]);
  return createChoiceGroup(legend, "checkbox", options, selectedUris);
}

function createMinutesInput(seconds) {
  const control = renderInput({
    type: "number",
    min: 0,
    step: "any",
    value: seconds == null ? "" : seconds / 60,
  });
  return {
    control,
    getSeconds: () => (control.value ? Math.round(control.value * 60000) / 1000 : undefined),
  };
}

export function openRuleDialog({ policy, members, review_rule, updatePolicy }, index) {
  const existingRule = policy.rules[index] ?? {};
  const kindInput = renderInput({ value: existingRule.kind, placeholder: "Any kind" });
  const conditionInput = renderInput({
    value: existingRule.when,
    placeholder: "Always",
    spellcheck: "false",
  });
  const groups = Object.keys(policy.groups).map((name) => `group:${name}`);
  const reviewers = createMemberPicker(
    "Reviewers (every person, if none is ticked)",
    [...groups, ...getHumanUris(members)],
    existingRule.reviewers ?? [],
  );
  const rules = [...new Set([...RULE_PRESETS, existingRule.rule ?? RULE_PRESETS[0]])].map(
    (rule) => [rule, formatRule(rule)],
  );
  const rule = renderSelect(
    [["", `${formatRule(review_rule)} (the default)`], ...rules],
    existingRule.rule,
  );
  const [expiryInput, claimWithinInput] = [
    createMinutesInput(existingRule.expires_in),
    createMinutesInput(existingRule.claim_within),
  ];
  openDialog({
    title: index < policy.rules.length ? "Edit the rule" : "Add a rule",
    body: [
      renderField("Kind of task", kindInput, "As the agent spells it, such as payment or mail.*"),
      renderField("Condition", conditionInput, "Such as artefact.amount > 10000"),
      reviewers.node,
      renderField("Passes when", rule),
      renderField("Minutes to decide (optional)", expiryInput.control),
      renderField("Minutes to run it once approved (optional)", claimWithinInput.control),
    ],
    confirmLabel: "Save",
    submit() {
      const editedRule = {
        kind: readText(kindInput),
        when: readText(conditionInput),
        reviewers: reviewers.getSelectedValues().length ? reviewers.getSelectedValues() : undefined,
        rule: readText(rule),
        expires_in: expiryInput.getSeconds(),
        claim_within: claimWithinInput.getSeconds(),
      };
      // A new rule would be unreachable after one that matches every task of its kind.
      const shadowingIndex = policy.rules.findIndex(
        ({ kind = "*", when }) => !when && ["*", editedRule.kind].includes(kind),
      );
      const isInserted = index === policy.rules.length && shadowingIndex >= 0;
      const [start, deleteCount] = isInserted ? [shadowingIndex, 0] : [index, 1];
      return updatePolicy({ rules: policy.rules.toSpliced(start, deleteCount, editedRule) });
    },
  });
}

export function openGroupDialog({ policy, members, updatePolicy }, existingName) {
  const isNew = existingName === undefined;
  const name = renderInput({ value: existingName, required: true, readonly: !isNew });
  const memberPicker = createMemberPicker(
    "People",
    getHumanUris(members),
    isNew ? [] : policy.groups[existingName],
  );
  openDialog({
    title: isNew ? "Add a group" : "Edit the group",
    body: [renderField("Name", name), memberPicker.node],
    confirmLabel: "Save",
    submit() {
      const key = existingName ?? name.value.trim();
      if (isNew && Object.hasOwn(policy.groups, key))
        throw new Error("A group has that name already.");
      return updatePolicy({
        groups: { ...policy.groups, [key]: memberPicker.getSelectedValues() },
      });
    },
  });
}
