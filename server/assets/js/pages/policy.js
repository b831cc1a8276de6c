// The admin page for the review policy.

import { call, parseJson, write } from "../api.js";
import { openDialog, showToast, withErrorReporting } from "../ui/dialog.js";
import { h, renderButton, renderEmptyState, renderNotice } from "../ui/dom.js";
import { renderField, renderJsonTextarea } from "../ui/form.js";
import { formatMemberName, formatRule } from "../ui/labels.js";
import { formatDuration } from "../ui/time.js";
import { createRefresher, updateNode } from "../ui/update.js";
import { renderAdminLayout } from "./admin.js";
import { openGroupDialog, openRuleDialog } from "./policy-forms.js";

const getPolicy = (workspace) => ({ groups: {}, rules: [], ...workspace.policy });

export function createPolicyPage() {
  const body = h("div.stack.loose");
  let workspace;
  const refresh = createRefresher(
    () => call("workspace.describe"),
    (result) => {
      const { members, policy, review_rule } = result;
      workspace = { members, policy, review_rule };
      updateNode(body, workspace, () => [
        renderRulesSection(createEditContext()),
        renderGroupsSection(createEditContext()),
      ]);
    },
  );

  /** Snapshots the policy. Its update functions fail if another admin has changed it since. */
  function createEditContext() {
    const policy = getPolicy(workspace);
    async function replacePolicy(newPolicy) {
      const currentPolicy = getPolicy(await call("workspace.describe"));
      if (JSON.stringify(currentPolicy) !== JSON.stringify(policy)) {
        throw new Error("Someone changed the policy meanwhile. Close this and try again.");
      }
      await write("workspace.set_policy", { policy: newPolicy });
      showToast("The policy is saved.");
      await refresh();
    }
    return {
      ...workspace,
      policy,
      replacePolicy,
      updatePolicy: (changes) => replacePolicy({ ...policy, ...changes }),
    };
  }

  function openJsonDialog() {
    const { policy, replacePolicy } = createEditContext();
    const jsonInput = renderJsonTextarea(policy);
    Object.assign(jsonInput, { rows: 16, required: true });
    openDialog({
      title: "Edit the policy as JSON",
      isWide: true,
      body: renderField("Policy", jsonInput),
      confirmLabel: "Save",
      submit: async () => replacePolicy(await parseJson(jsonInput.value)),
    });
  }

  const detail =
    "Who must approve which work, whatever an agent asks for. Open reviews keep their reviewers.";
  return {
    title: "Policy",
    node: renderAdminLayout("Policy", detail, renderButton("Edit as JSON", openJsonDialog), body),
    refresh,
  };
}

function renderSection(title, addButton, ...content) {
  return h("section.stack.tight", h("div.card-header", h("h2", title), addButton), content);
}

function renderRemoveButton(itemType, submit) {
  const body = h("p", "This applies to reviews that open from now on.");
  return renderButton(
    "Remove",
    () =>
      openDialog({
        title: `Remove this ${itemType}?`,
        body,
        confirmLabel: "Remove",
        tone: "danger",
        submit,
      }),
    "link.danger-text",
  );
}

function renderRulesSection(editContext) {
  const { policy, review_rule, updatePolicy } = editContext;
  const { rules } = policy;
  const renderRuleRow = (rule, index) => {
    const moveUp = () =>
      updatePolicy({ rules: rules.toSpliced(index - 1, 2, rule, rules[index - 1]) });
    const claimWithin = rule.claim_within ?? policy.claim_within;
    const title = h(
      "b.title",
      `${index + 1}. `,
      rule.kind ? h("code", rule.kind) : "Any kind",
      rule.when && [" when ", h("code", rule.when)],
    );
    const detail = h(
      "div.muted",
      `Goes to ${rule.reviewers?.map(formatMemberName).join(", ") ?? "every person"}, and passes when ${formatRule(rule.rule ?? review_rule)}.`,
      rule.expires_in != null && ` Expires after ${formatDuration(rule.expires_in)}.`,
      claimWithin != null && ` Must be run within ${formatDuration(claimWithin)}.`,
    );
    return h(
      "li.row",
      h("div.grow", title, detail),
      h(
        "div.buttons.secondary-actions",
        index > 0 && renderButton("Move up", withErrorReporting(moveUp), "link"),
        renderButton("Edit", () => openRuleDialog(editContext, index), "link"),
        renderRemoveButton("rule", () => updatePolicy({ rules: rules.toSpliced(index, 1) })),
      ),
    );
  };
  const hasCatchAllRule = rules.some(({ kind, when }) => (kind ?? "*") === "*" && !when);
  return renderSection(
    "Rules",
    renderButton("Add a rule", () => openRuleDialog(editContext, rules.length), "primary"),
    rules.length
      ? [
          h("p.muted", "The first rule that matches applies, so put the strictest first."),
          h("ul.rows", { "aria-label": "Rules" }, rules.map(renderRuleRow)),
          !hasCatchAllRule &&
            renderNotice(
              "warning",
              "A request that matches no rule is refused. To catch the rest, end with a rule that has no kind and no condition.",
            ),
        ]
      : renderEmptyState("No rules yet", `A review passes when ${formatRule(review_rule)}.`),
  );
}

function renderGroupsSection(editContext) {
  const groups = Object.entries(editContext.policy.groups);
  const renderGroupRow = ([name, memberUris]) => {
    const remainingGroups = Object.fromEntries(groups.filter(([groupName]) => groupName !== name));
    return h(
      "li.row",
      h(
        "div.grow",
        h("b.title", name),
        h("div.muted", memberUris.map(formatMemberName).join(", ")),
      ),
      h(
        "div.buttons.secondary-actions",
        renderButton("Edit", () => openGroupDialog(editContext, name), "link"),
        renderRemoveButton("group", () => editContext.updatePolicy({ groups: remainingGroups })),
      ),
    );
  };
  return renderSection(
    "Groups",
    renderButton("Add a group", () => openGroupDialog(editContext)),
    groups.length
      ? h("ul.rows", { "aria-label": "Groups" }, groups.map(renderGroupRow))
      : h("p.muted", "A group names several people at once, for use in rules."),
  );
}
