//! Moves a workspace to the current rules, before the first write that this build makes to it.

use std::sync::Arc;

use crate::json::object;
use crate::model::{Claim, Index, Member, RulesVersion, Task, TaskState, Workspace};
use crate::primitives::{Text, Timestamp};
use crate::protocol::{COORDINATOR, Entry};
use crate::storage::{EntryKeys, ReadView, ScanRange, StoreError, StoreResult, WriteBuffer};

pub(crate) const UPGRADE_METHOD: &str = "workspace.upgrade_rules";

/// Logs the upgrade to `version`, unless the workspace is missing or has that version already.
pub(crate) fn upgrade_rules(
    buffer: &mut WriteBuffer,
    version: RulesVersion,
    now: Timestamp,
) -> StoreResult<()> {
    let Some(workspace) = buffer.view().get::<Workspace>(&Text::default())? else { return Ok(()) };
    if workspace.rules_version >= version {
        return Ok(());
    }
    let mut workspace = Arc::unwrap_or_clone(workspace);
    if version.allows_large_payloads() && !workspace.rules_version.allows_large_payloads() {
        workspace.rules.raise_default_size_limit();
    }
    workspace.rules_version = version;
    // Both are read before either is buffered, since buffered objects make an index scan slower.
    let (members, approvals) =
        (buffer.view().load_all::<Member>()?, list_expiring_approvals(buffer.view(), now)?);
    for member in members {
        buffer.put(Member { is_indexed: true, ..Arc::unwrap_or_clone(member) });
    }
    approvals.into_iter().for_each(|task| buffer.put(task));

    let params = object! { "workspace": workspace.id, "from": COORDINATOR, "version": version };
    let call = params
        .and_then(|params| object! { "jsonrpc": "2.0", "method": UPGRADE_METHOD, "params": params })
        .map_err(|error| StoreError(error.to_string()))?;
    let head = buffer.head();
    let prev_hash = workspace.rules.enable_chain.then_some(head.link);
    let entry =
        Entry { seq: head.length, arrived: now, call, refused: None, prev_hash, assigned: None };
    buffer.put(workspace);
    let keys = EntryKeys::from_entry(&entry, None);
    buffer.append_entry(entry, keys);
    Ok(())
}

/// Returns the unclaimed approvals that have a `claim_within`, each with its lapse scheduled. The
/// upgrade's own entry records the lapse of those that are overdue.
fn list_expiring_approvals(view: &dyn ReadView, now: Timestamp) -> StoreResult<Vec<Task>> {
    let policy_key = Index::EntriesByMethod.with_key("workspace.set_policy");
    let mut tasks = Vec::new();
    // Only the index is read, since a replay's store has no entries.
    if view.scan_index(&policy_key, &ScanRange::ALL)?.is_empty() {
        return Ok(tasks);
    }
    let completed_key = Index::TasksByState.with_key(TaskState::Completed.name());
    for item in view.scan_index(&completed_key, &ScanRange::ALL)? {
        let Some(mut task) = view.get::<Task>(&item.id)?.map(Arc::unwrap_or_clone) else {
            continue;
        };
        let is_claimed = view.get::<Claim>(task.root_task_id())?.is_some();
        if let Some(review) = task.review.as_mut().filter(|review| review.revocation().is_none())
            && let Some(deadline) = review.claim_deadline().filter(|_| !is_claimed)
        {
            match deadline <= now {
                true => review.lapsed_at = Some(now),
                false => review.claim_by = Some(deadline),
            }
            tasks.push(task);
        }
    }
    Ok(tasks)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::UPGRADE_METHOD;
    use crate::testing::{ADMIN, ANA, BEN, CY, PAYER, TestWorkspace};

    fn count_upgrades(workspace: &TestWorkspace) -> usize {
        workspace.read_entries().iter().filter(|entry| entry.method() == UPGRADE_METHOD).count()
    }

    #[test]
    fn first_accepted_write_upgrades_and_open_review_keeps_its_approvals() {
        let mut workspace = TestWorkspace::under_first_rules();
        let rules = json!([{"reviewers": [ANA, BEN], "rule": "quorum:2"}]);
        workspace.call(ADMIN, "workspace.set_policy", json!({"policy": {"rules": rules}}));
        let params = json!({"key": "INV-7", "reviewers": [CY]});
        let task_id = workspace.try_request(json!(5), params).unwrap();
        workspace.approve(ANA, &task_id);

        workspace.restart();
        workspace.describe(&task_id);
        assert!(workspace.call_on_task(CY, "decide.approve", &task_id).is_err());
        assert_eq!(count_upgrades(&workspace), 0);
        workspace.approve(BEN, &task_id);
        workspace.call_on_task(PAYER, "task.claim", &task_id).unwrap();
        assert_eq!(count_upgrades(&workspace), 1);
        let repeated = json!({"kind": "transfer", "input": 5, "key": "INV-7"});
        assert_eq!(workspace.call(PAYER, "task.create", repeated)["task_id"], task_id);
    }

    #[test]
    fn existing_people_review_the_request_that_upgrades() {
        let mut workspace = TestWorkspace::under_first_rules();
        let created =
            json!({"kind": "transfer", "input": 5, "assignee": PAYER, "review_required": true});
        let task_id = workspace.call(PAYER, "task.create", created)["task_id"].take();
        workspace.restart();
        workspace.call(PAYER, "task.complete", json!({"task_id": task_id, "output": 5}));
        let review = workspace.describe(task_id.as_str().unwrap())["review"].take();
        assert_eq!(review["requested_to"], json!([ANA, BEN, CY]));
    }

    #[test]
    fn approvals_from_before_the_upgrade_expire_for_good() {
        let mut workspace = TestWorkspace::under_first_rules();
        workspace.call(ADMIN, "workspace.set_policy", json!({"policy": {"claim_within": 60}}));
        let task_ids = [1, 2].map(|amount| {
            let task_id = workspace.request(json!(amount));
            workspace.approve(ANA, &task_id);
            workspace.advance_clock(40);
            task_id
        });
        workspace.restart();
        workspace.request(json!(3));
        assert_eq!(
            task_ids.each_ref().map(|id| workspace.get_outcome(id)),
            ["expired", "approved"]
        );
        workspace.advance_clock(40);
        workspace.describe(&task_ids[1]);
        workspace.advance_clock(-120);
        assert_eq!(task_ids.map(|id| workspace.get_outcome(&id)), ["expired", "expired"]);
    }
}

#[cfg(test)]
mod size_limit_tests {
    use serde_json::json;

    use crate::engine::Options;
    use crate::json::{Json, Limits};
    use crate::model::{Rules, RulesVersion};
    use crate::testing::{ADMIN, PAYER, TestWorkspace};

    fn restart_first_workspace(max_envelope_bytes: usize) -> TestWorkspace {
        let rules = Rules { max_envelope_bytes, ..Rules::default() };
        let options = Options { rules, rules_version: RulesVersion::FIRST, ..Options::default() };
        let mut workspace = TestWorkspace::without_members(options, json!({}));
        workspace.join_default_members();
        workspace.restart();
        workspace
    }

    fn get_size_limit(workspace: &TestWorkspace) -> serde_json::Value {
        workspace.call(ADMIN, "workspace.describe", json!({}))["max_envelope_bytes"].take()
    }

    #[test]
    fn first_write_may_exceed_first_default() {
        let workspace = restart_first_workspace(1 << 20);
        assert_eq!(get_size_limit(&workspace), 1 << 20);
        workspace.request(json!("x".repeat(1 << 20)));
        assert_eq!(get_size_limit(&workspace), Limits::CALL.bytes);
    }

    #[test]
    fn chosen_limit_is_kept() {
        let workspace = restart_first_workspace(2000);
        workspace.request(json!(1));
        assert_eq!(get_size_limit(&workspace), 2000);
        let params = json!({"kind": "transfer", "assignee": PAYER, "input": vec![0; 2000]});
        let size =
            TestWorkspace::build_envelope(PAYER, "task.create", params.clone()).to_string().len();
        let message = workspace.try_call(PAYER, "task.create", params).unwrap_err().message;
        let expected = format!("the size, {size} bytes, exceeds max_envelope_bytes (2000 bytes)");
        assert!(message.contains(&expected), "{message}");
    }

    #[test]
    fn omitted_limit_is_first_default_only_in_stored_rules() {
        let empty = Json::EMPTY_OBJECT;
        assert_eq!(empty.deserialize::<Rules>().unwrap().max_envelope_bytes, 1 << 20);
        let options = Options::from_json(&empty.deserialize().unwrap()).unwrap();
        assert_eq!(options.limits().bytes, Limits::CALL.bytes);
    }
}
