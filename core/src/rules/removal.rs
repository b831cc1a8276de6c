//! What happens to open reviews when a member is removed.

use std::sync::Arc;

use compact_str::format_compact;

use super::requirements::{find_shortfall, is_reviewer};
use crate::engine::{Context, HandlerResult};
use crate::model::{Index, Kind, Member, Task, TaskState};
use crate::storage::ScanRange;

/// Removes `member`. A person drops out of groups and open reviews, and any other member's open
/// requests are withdrawn.
pub(crate) fn remove_member(context: &mut Context, member: &Member) -> HandlerResult<()> {
    let mut updated_tasks = Vec::new();
    if context.rules_version().cleans_up_after_removal() {
        updated_tasks = exclude_reviewer(context, member)?;
        let policy = context.require_workspace()?.policy.clone();
        if let Some(mut policy) = policy.map(Arc::unwrap_or_clone)
            && policy.remove_member(&member.uri)
        {
            context.update_workspace(|workspace| workspace.policy = Some(policy.into()))?;
        }
        if !member.is_person() {
            updated_tasks.extend(withdraw_open_reviews(context, member)?);
        }
    }
    // Saved last, since each buffered object makes an index scan slower.
    updated_tasks.into_iter().for_each(|task| context.save_task(task));
    context.buffer.remove::<Member>(&member.uri);
    Ok(())
}

/// Returns the open reviews of `member`, without that reviewer. Each needs as many approvals as
/// before, and is flagged if it can no longer get them.
pub(crate) fn exclude_reviewer(context: &Context, member: &Member) -> HandlerResult<Vec<Task>> {
    let keys = Task::build_reviewer_keys(&member.uri);
    let items = context.view().union_indexes(&keys, &ScanRange::ALL)?;
    let mut updated_tasks = Vec::new();
    for task in context.view().load_objects::<Task>(&items)? {
        let mut task = Arc::unwrap_or_clone(task);
        let Some(mut review) = task.review.take() else { continue };
        if review.awaits(&member.uri) && is_reviewer(context, &review, &member.uri)? {
            review.remove_reviewer(&member.uri);
            review.needs_reassignment = find_shortfall(context, &task, &review)?.is_some();
            (task.review, task.updated_at) = (Some(review), context.now());
            updated_tasks.push(task);
        }
    }
    Ok(updated_tasks)
}

fn withdraw_open_reviews(context: &Context, member: &Member) -> HandlerResult<Vec<Task>> {
    let keys = [
        Index::Open.with_key(Kind::Task.name()),
        Index::TasksByAssignee.with_key(member.uri.clone()),
    ];
    let items = context.view().intersect_indexes(&keys, &ScanRange::ALL)?;
    let note = format_compact!("{} was removed from the workspace", member.uri);
    let withdraw_task = |task| {
        let mut task: Task = Arc::unwrap_or_clone(task);
        task.paused_from = None;
        task.transition_to(
            TaskState::Cancelled,
            context.sender_uri(),
            context.now(),
            Some(note.clone()),
        );
        task
    };
    Ok(context.view().load_objects(&items)?.into_iter().map(withdraw_task).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::protocol::ErrorCode;
    use crate::testing::{ADMIN, ANA, BEN, CY, PAYER, TestWorkspace};

    fn evict(workspace: &TestWorkspace, uri: &str) {
        workspace.call(ADMIN, "workspace.evict", json!({"uri": uri}));
    }

    fn count_listed(workspace: &TestWorkspace, filter: Value) -> usize {
        workspace.call(ADMIN, "task.list", filter)["tasks"].as_array().unwrap().len()
    }

    #[test]
    fn removed_person_drops_out_of_reviews_and_groups() {
        let workspace = TestWorkspace::with_policy(
            json!({"groups": {"leads": [ANA, BEN]}, "rules": [{"reviewers": ["group:leads"]}]}),
        );
        let open_id = workspace.request(json!({}));
        evict(&workspace, ANA);
        workspace.join(ANA, "participant");
        for task_id in [open_id, workspace.request(json!({}))] {
            assert_eq!(workspace.describe(&task_id)["review"]["requested_to"], json!([BEN]));
            assert!(workspace.call_on_task(ANA, "decide.approve", &task_id).is_err());
        }
        assert_eq!(count_listed(&workspace, json!({"reviewer": ANA})), 0);
        assert_eq!(count_listed(&workspace, json!({"needs_reassignment": true})), 0);
    }

    #[test]
    fn removal_never_lowers_the_number_of_approvals() {
        for rule in ["all_approve", "quorum:2"] {
            let rules = json!([{"reviewers": [ANA, BEN], "rule": rule}]);
            let workspace = TestWorkspace::with_policy(json!({"rules": rules}));
            let task_id = workspace.request(json!({"amount": 5}));
            evict(&workspace, BEN);
            workspace.approve(ANA, &task_id);
            assert_eq!(workspace.get_outcome(&task_id), "pending");
            assert_eq!(count_listed(&workspace, json!({"needs_reassignment": true})), 1);
            assert_eq!(count_listed(&workspace, json!({"reviewer": ADMIN})), 1);

            let reassign = |sender, uri| {
                let params = json!({"task_id": task_id, "reviewers": [uri]});
                workspace.try_call(sender, "review.reassign", params).map_err(|error| error.code)
            };
            assert_eq!(reassign(CY, CY), Err(ErrorCode::NOT_AUTHORISED));
            assert_eq!(reassign(ADMIN, ANA), Err(ErrorCode::NOT_AUTHORISED));
            assert_eq!(reassign(ADMIN, BEN), Err(ErrorCode::PARAMS));
            assert_eq!(reassign(ADMIN, CY), Ok(json!({"requested_to": [ANA, CY]})));
            assert_eq!(count_listed(&workspace, json!({"needs_reassignment": true})), 0);

            let diff = json!([{"op": "replace", "path": "/amount", "value": 4}]);
            let edit = json!({"task_id": task_id, "diff": diff, "rationale": "less"});
            assert_eq!(workspace.call(CY, "decide.override", edit)["state"], "review_requested");
            workspace.approve(ANA, &task_id);
            workspace.call_on_task(PAYER, "task.claim", &task_id).unwrap();
        }
    }

    #[test]
    fn default_reviewers_omit_a_removed_person() {
        let workspace = TestWorkspace::new();
        evict(&workspace, ANA);
        let request = |params| workspace.try_request(json!({}), params);
        let task_id = request(json!({"default_reviewers": [ANA, BEN]})).unwrap();
        assert_eq!(workspace.describe(&task_id)["review"]["requested_to"], json!([BEN]));
        assert!(request(json!({"default_reviewers": [ANA]})).unwrap_err().message.contains(ANA));
        assert!(request(json!({"reviewers": [ANA, BEN]})).unwrap_err().message.contains(ANA));
    }

    #[test]
    fn revision_omits_a_person_who_was_removed_between_rounds() {
        let workspace = TestWorkspace::new();
        let task_id = workspace.try_request(json!(1), json!({"reviewers": [ANA]})).unwrap();
        workspace.call(ANA, "decide.reject", json!({"task_id": task_id, "request_revision": true}));
        evict(&workspace, ANA);
        workspace.call(PAYER, "task.complete", json!({"task_id": task_id, "output": 2}));
        let review = workspace.describe(&task_id)["review"].take();
        assert_eq!(
            (&review["requested_to"], &review["needs_reassignment"]),
            (&json!([]), &json!(true))
        );
    }

    #[test]
    fn person_who_becomes_an_auditor_drops_out() {
        let workspace = TestWorkspace::new();
        let open_id = workspace.request(json!({}));
        workspace.call(ADMIN, "workspace.invite", json!({"uri": ANA, "role": "Auditor"}));
        for task_id in [open_id, workspace.request(json!({}))] {
            assert_eq!(workspace.describe(&task_id)["review"]["requested_to"], json!([BEN, CY]));
        }
    }

    #[test]
    fn removing_an_agent_withdraws_its_open_reviews() {
        let workspace = TestWorkspace::new();
        let [open_id, approved_id] = [1, 2].map(|amount| workspace.request(json!(amount)));
        workspace.approve(ANA, &approved_id);
        evict(&workspace, PAYER);
        assert_eq!(workspace.get_outcome(&open_id), "withdrawn");
        assert_eq!(workspace.get_outcome(&approved_id), "approved");
        assert_eq!(count_listed(&workspace, json!({"open": true})), 0);
    }
}
