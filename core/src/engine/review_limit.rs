//! The limit on an authenticated agent's open reviews.

use super::agent_scope::AgentScope;
use super::context::Context;
use super::error::HandlerResult;
use crate::json::object;
use crate::model::Workspace;
use crate::primitives::Text;
use crate::protocol::{ErrorCode, RpcError};
use crate::storage::{StoreResult, WriteBuffer};

const DEFAULT_MAX_OPEN_REVIEWS: u64 = 10_000;

/// Rejects an agent's request if its buffered writes raise an assignee's open reviews above the
/// limit. It runs once, after the last call of a batch.
#[inline]
pub(crate) fn check_open_review_limit(context: &mut Context) -> HandlerResult<()> {
    if AgentScope::from_context(context).is_none() {
        return Ok(());
    }
    let policy = context.workspace.as_ref().and_then(|workspace| workspace.policy.as_ref());
    let limit =
        policy.and_then(|policy| policy.max_open_reviews).unwrap_or(DEFAULT_MAX_OPEN_REVIEWS);
    for (assignee, added_count) in context.buffer.compute_review_count_changes()? {
        if added_count <= 0 {
            continue;
        }
        let open_count = context.buffer.load_review_count(&assignee)?;
        if u64::try_from(open_count + added_count).is_ok_and(|total| total > limit) {
            let message = format!(
                "{assignee} has {open_count} open reviews and this request adds {added_count}, but the limit is {limit}; wait for decisions, withdraw requests, or raise max_open_reviews in the policy"
            );
            let data = object! { "assignee": assignee, "open_reviews": open_count, "max_open_reviews": limit };
            return Err(ErrorCode::NOT_AUTHORISED.with_message(message).with_data(data).into());
        }
    }
    Ok(())
}

/// If `error` is the limit's, writes to `buffer` the count that the refused request discarded.
/// Otherwise every retry would count again.
pub(crate) fn store_refused_review_count(
    buffer: &mut WriteBuffer,
    error: &RpcError,
) -> StoreResult<()> {
    let assignee = error
        .get_data_field("max_open_reviews")
        .and_then(|_| error.get_data_field("assignee")?.deserialize::<Text>().ok());
    let Some(assignee) = assignee else { return Ok(()) };
    // Release 0.4.0 can still write to a version 1 workspace, and does not update counts.
    let workspace = buffer.view().get::<Workspace>(&Text::default())?;
    if workspace.is_some_and(|workspace| workspace.rules_version.enforces_roles()) {
        buffer.load_review_count(&assignee)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::dispatch::Request;
    use crate::model::MetadataRecord;
    use crate::protocol::{ErrorCode, RpcError};
    use crate::testing::{ADMIN, ANA, HELPER, PAYER, TestWorkspace, to_json};

    fn set_limit(workspace: &TestWorkspace, limit: u64) {
        let params = json!({"policy": {"max_open_reviews": limit}});
        workspace.call(ADMIN, "workspace.set_policy", params);
    }

    /// Opens `count` reviews in one authenticated batch, and returns the last call's outcome.
    fn open_reviews(workspace: &TestWorkspace, agent: &str, count: usize) -> Result<(), RpcError> {
        let build_calls = |index: usize| -> [(&str, Value); 2] {
            let task =
                json!({"kind": "pay", "input": 1, "assignee": agent, "review_required": true});
            let reference = json!({"$ref": format!("{}.task_id", 2 * index)});
            [("task.create", task), ("task.complete", json!({"task_id": reference, "output": 1}))]
        };
        let envelopes: Vec<_> = (0..count)
            .flat_map(build_calls)
            .map(|(method, params)| to_json(&TestWorkspace::build_envelope(agent, method, params)))
            .collect();
        let caller = TestWorkspace::build_member_caller(agent);
        let request = Request { envelopes: &envelopes, caller: &caller, key: None };
        workspace.coordinator.dispatch_batch(request).pop().unwrap().outcome.map(drop)
    }

    fn get_stored_count(workspace: &TestWorkspace) -> Option<String> {
        let record =
            workspace.read_view(|view| view.get::<MetadataRecord>("open_reviews/agent:payer"));
        record.unwrap().map(|record| record.body.to_string())
    }

    #[test]
    fn limit_is_exact_within_a_batch_and_per_agent() {
        let workspace = TestWorkspace::new();
        set_limit(&workspace, 3);
        assert!(open_reviews(&workspace, PAYER, 4).is_err());
        open_reviews(&workspace, PAYER, 2).unwrap();
        assert!(open_reviews(&workspace, PAYER, 2).is_err());
        open_reviews(&workspace, PAYER, 1).unwrap();
        let error = open_reviews(&workspace, PAYER, 1).unwrap_err();
        assert_eq!(error.code, ErrorCode::NOT_AUTHORISED);
        assert!(
            error.message.contains("has 3 open reviews") && error.message.contains("limit is 3")
        );
        open_reviews(&workspace, HELPER, 3).unwrap();
    }

    #[test]
    fn count_follows_every_writer_and_every_way_that_a_review_ends() {
        let mut workspace = TestWorkspace::new();
        set_limit(&workspace, 2);
        let [approved, withdrawn] = [1, 2].map(|amount| workspace.request(json!(amount)));
        workspace.try_request(json!(3), json!({"expires_in": 60})).unwrap();
        assert!(open_reviews(&workspace, PAYER, 1).is_err());
        assert_eq!(get_stored_count(&workspace).as_deref(), Some("3"));

        workspace.restart();
        workspace.approve(ANA, &approved);
        assert!(open_reviews(&workspace, PAYER, 1).is_err());
        workspace.advance_clock(61);
        workspace.call_on_task(PAYER, "task.withdraw", &withdrawn).unwrap();
        assert_eq!(get_stored_count(&workspace).as_deref(), Some("0"));
        open_reviews(&workspace, PAYER, 2).unwrap();
        assert!(open_reviews(&workspace, PAYER, 1).is_err());
    }

    #[test]
    fn default_limit_is_ten_thousand() {
        let workspace = TestWorkspace::new();
        (0..100).for_each(|_| open_reviews(&workspace, PAYER, 100).unwrap());
        assert!(open_reviews(&workspace, PAYER, 1).unwrap_err().message.contains("limit is 10000"));
    }
}
