//! The limits that a sender's type and role put on its writes.
//!
//! An auditor's writes are refused for every caller. The other limits need an authenticated
//! caller, which a replay does not have, so they only refuse calls.

use super::requirements::sender_is_reviewer;
use crate::engine::{AgentScope, Context, HandlerResult, reject_call, reject_if_agent};
use crate::model::{Claim, Deliberation, Handoff, Member, Model, Task};
use crate::protocol::{Caller, ErrorCode};

#[inline]
pub(crate) fn authorise_write(context: &Context) -> HandlerResult<()> {
    let Some(sender) = &context.sender else { return Ok(()) };
    let is_authenticated = matches!(context.environment.caller, Caller::Member { .. });
    if sender.is_auditor() && context.rules_version().enforces_roles() {
        // The server repeats a member's join to record a sign-in through the identity provider.
        if context.call.method.name == "participant.join" && !is_authenticated {
            return Ok(());
        }
        let message = format!("{} is an auditor, and an auditor cannot write", sender.uri);
        return reject_call(ErrorCode::NOT_AUTHORISED, message);
    }
    if !is_authenticated || sender.is_admin() {
        return Ok(());
    }
    match AgentScope::from_context(context) {
        Some(scope) => authorise_agent_write(context, &scope),
        None => authorise_person_write(context, sender),
    }
}

fn authorise_agent_write(context: &Context, scope: &AgentScope) -> HandlerResult<()> {
    let method = context.call.method.name;
    match method {
        "control.snapshot" | "control.rollback" | "control.set_mode_ceiling" => {
            reject_if_agent(context)?
        }
        "handoff.accept" | "handoff.decline" => {
            require_party(context, "handoff_id", |handoff: &Handoff| {
                Ok(scope.is_handoff_party(handoff))
            })?
        }
        "deliberate.comment" | "deliberate.close" => {
            require_party(context, "deliberation_id", |deliberation: &Deliberation| {
                Ok(scope.is_deliberation_party(deliberation))
            })?
        }
        // It changes only the sender's own key, whoever holds the task now.
        "task.release_key" => return Ok(()),
        _ => {}
    }
    let is_reviewer_method = method.starts_with("decide.")
        || matches!(
            method,
            "abstain.declare"
                | "review.acknowledge"
                | "review.request"
                | "escalate.raise"
                | "whisper.ask"
                | "deliberate.open"
        );
    let can_write = |task: &Task| {
        let is_claimant = || -> HandlerResult<bool> {
            let claim = context.view().get::<Claim>(task.root_task_id())?;
            Ok(claim.is_some_and(|claim| claim.claimed_by == *scope.uri))
        };
        Ok([&task.assignee, &task.delegator].contains(&scope.uri)
            || (is_reviewer_method && scope.is_reviewer(task))
            || (method == "task.settle" && is_claimant()?))
    };
    if method == "escalate.raise" {
        require_party(context, "original_task_id", can_write)?;
    }
    // Checked for every method, since an entry is indexed under its `task_id` parameter.
    require_party(context, "task_id", can_write)
}

/// The handlers of decisions check the reviewer themselves, and any person may pause or resume.
fn authorise_person_write(context: &Context, sender: &Member) -> HandlerResult<()> {
    let id_name = match context.call.method.name {
        "escalate.raise" => "original_task_id",
        "control.cancel" | "control.supersede" | "task.update" | "task.complete" | "task.route" => {
            "task_id"
        }
        _ => return Ok(()),
    };
    require_party(context, id_name, |task: &Task| {
        // A reviewer who abstained is excluded, and may still escalate.
        Ok([&task.assignee, &task.delegator].contains(&&sender.uri)
            || task.review.as_ref().is_some_and(|review| review.excluded.contains(&sender.uri))
            || sender_is_reviewer(context, task)?)
    })
}

/// Rejects the call unless `is_party` holds for the object that the parameter `id_name` references.
/// The handler reports a missing object.
fn require_party<T: Model>(
    context: &Context,
    id_name: &str,
    is_party: impl FnOnce(&T) -> HandlerResult<bool>,
) -> HandlerResult<()> {
    let Some(id) = context.call.get_text_param(id_name) else { return Ok(()) };
    match context.view().get::<T>(&id)? {
        Some(object) if !is_party(&object)? => {
            let (sender, method) = (context.sender_uri(), context.call.method.name);
            let message = format!(
                "{id_name}: {sender} cannot call {method} on {id}, which belongs to other members"
            );
            reject_call(ErrorCode::NOT_AUTHORISED, message)
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::protocol::ErrorCode;
    use crate::testing::{ADMIN, ANA, BEN, HELPER, PAYER, TestWorkspace};

    const AUDITOR: &str = "human:audit";

    #[track_caller]
    fn assert_refused(workspace: &TestWorkspace, sender: &str, method: &str, params: Value) {
        let error = workspace.try_call_as(sender, method, params).unwrap_err();
        assert_eq!(error.code, ErrorCode::NOT_AUTHORISED, "{method}: {error}");
    }

    fn list_task_writes(task_id: &str) -> Vec<(&'static str, Value)> {
        let successor = json!({"kind": "transfer", "assignee": HELPER});
        vec![
            ("control.cancel", json!({"task_id": task_id})),
            ("control.supersede", json!({"task_id": task_id, "successor_task": successor})),
            ("escalate.raise", json!({"original_task_id": task_id, "new_task": successor})),
            ("task.update", json!({"task_id": task_id, "state": "in_progress"})),
            ("task.complete", json!({"task_id": task_id})),
            ("task.route", json!({"task_id": task_id, "candidates": [HELPER]})),
        ]
    }

    #[test]
    fn auditor_cannot_write_through_any_caller() {
        let workspace = TestWorkspace::new();
        workspace.join(AUDITOR, "Auditor");
        let task_id = workspace.request(json!(1));
        let other_writes = [
            ("decide.approve", json!({"task_id": task_id})),
            ("control.pause", json!({"scope": "workspace"})),
            ("audit.note", json!({"kind": "note", "body": 1})),
            ("participant.leave", json!({})),
        ];
        for (method, params) in list_task_writes(&task_id).into_iter().chain(other_writes) {
            assert!(workspace.try_call(AUDITOR, method, params.clone()).is_err(), "{method}");
            assert_refused(&workspace, AUDITOR, method, params);
        }
        assert_refused(&workspace, AUDITOR, "participant.join", json!({"type": "human"}));
        workspace.join(AUDITOR, "participant");
        workspace.try_call_as(AUDITOR, "audit.export", json!({})).unwrap();
        assert_refused(&workspace, AUDITOR, "audit.note", json!({"kind": "note", "body": 1}));
    }

    #[test]
    fn auditor_write_under_first_rules_replays() {
        let mut workspace = TestWorkspace::under_first_rules();
        workspace.join(AUDITOR, "auditor");
        workspace.call(AUDITOR, "audit.note", json!({"kind": "note", "body": 1}));
        workspace.restart();
        assert_refused(&workspace, AUDITOR, "audit.note", json!({"kind": "note", "body": 1}));
    }

    #[test]
    fn agent_and_service_cannot_write_to_foreign_task() {
        let workspace = TestWorkspace::new();
        workspace.join("service:sync", "participant");
        let task_id = workspace.request(json!(1));
        let other_writes = [
            ("control.pause", json!({"task_id": task_id})),
            ("review.depth", json!({"task_id": task_id})),
            ("escalate.auto", json!({"task_id": task_id})),
            ("task.settle", json!({"task_id": task_id})),
            ("audit.note", json!({"task_id": task_id, "kind": "note", "body": 1})),
            ("control.snapshot", json!({})),
            ("control.set_mode_ceiling", json!({"new_ceiling": "shadow"})),
        ];
        for (method, params) in list_task_writes(&task_id).into_iter().chain(other_writes) {
            for sender in [HELPER, "service:sync"] {
                assert_refused(&workspace, sender, method, params.clone());
            }
        }
    }

    #[test]
    fn agent_cannot_answer_for_other_recipients() {
        let workspace = TestWorkspace::new();
        let task = json!({"kind": "note", "input": 1, "assignee": PAYER});
        let tasks = json!([{"task_id": workspace.call(PAYER, "task.create", task)["task_id"]}]);
        workspace.call(
            PAYER,
            "handoff.propose",
            json!({"to": ANA, "tasks": tasks, "handoff_id": "h"}),
        );
        let vote = json!({"to": [ANA], "rule": "all_approve", "deliberation_id": "d"});
        workspace.call(PAYER, "deliberate.open", vote);
        assert_refused(&workspace, HELPER, "handoff.decline", json!({"handoff_id": "h"}));
        for method in ["deliberate.comment", "deliberate.close"] {
            assert_refused(&workspace, HELPER, method, json!({"deliberation_id": "d"}));
            workspace.try_call_as(PAYER, method, json!({"deliberation_id": "d"})).unwrap();
        }
    }

    #[test]
    fn agent_pauses_only_itself_and_its_tasks() {
        let workspace = TestWorkspace::new();
        let task_id = workspace.request(json!(1));
        for params in [
            json!({"scope": "workspace"}),
            json!({"scope": "participant", "uri": ANA}),
            json!({"scope": "participant", "participant_uri": HELPER, "uri": PAYER}),
        ] {
            assert_refused(&workspace, PAYER, "control.pause", params);
        }
        for params in [json!({"task_id": task_id}), json!({"scope": "participant", "uri": PAYER})] {
            workspace.try_call_as(PAYER, "control.pause", params.clone()).unwrap();
            workspace.try_call_as(ANA, "control.resume", params).unwrap();
        }
    }

    #[test]
    fn person_changes_only_tasks_that_they_review_but_pauses_any() {
        let workspace = TestWorkspace::new();
        let task_id = workspace.try_request(json!(1), json!({"reviewers": [ANA]})).unwrap();
        for (method, params) in list_task_writes(&task_id) {
            assert_refused(&workspace, BEN, method, params);
        }
        for (sender, method) in
            [(BEN, "control.pause"), (BEN, "control.resume"), (ANA, "control.cancel")]
        {
            workspace.try_call_as(sender, method, json!({"task_id": task_id})).unwrap();
        }
    }

    #[test]
    fn admin_role_is_case_insensitive_and_still_needs_an_invitation() {
        let workspace = TestWorkspace::new();
        let join = json!({"type": "human", "role": "Admin"});
        assert!(workspace.try_call("human:dee", "participant.join", join.clone()).is_err());
        let invite = |uri| {
            workspace.try_call(ADMIN, "workspace.invite", json!({"uri": uri, "role": "ADMIN"}))
        };
        assert!(invite(PAYER).is_err());
        invite("human:dee").unwrap();
        workspace.call("human:dee", "participant.join", join);
        workspace.call("human:dee", "workspace.set_policy", json!({"policy": {}}));
    }

    #[test]
    fn upgrade_does_not_promote_a_self_assigned_admin_label() {
        let mut workspace = TestWorkspace::under_first_rules();
        workspace.join("human:dee", "Admin");
        let snapshot = workspace.call(ANA, "control.snapshot", json!({}));
        workspace.restart();
        workspace.join("human:dee", "Admin");
        let rollback = json!({"snapshot_id": snapshot["snapshot_artefact_id"]});
        workspace.call(ANA, "control.rollback", rollback);
        assert_refused(&workspace, "human:dee", "workspace.set_policy", json!({"policy": {}}));
    }

    #[test]
    fn only_admin_can_roll_back_the_auditor_role() {
        let workspace = TestWorkspace::new();
        let snapshot = workspace.call(ANA, "control.snapshot", json!({}));
        workspace.call(ADMIN, "workspace.invite", json!({"uri": BEN, "role": "auditor"}));
        let rollback = json!({"snapshot_id": snapshot["snapshot_artefact_id"]});
        assert!(workspace.try_call(ANA, "control.rollback", rollback.clone()).is_err());
        workspace.call(ADMIN, "control.rollback", rollback);
    }
}
