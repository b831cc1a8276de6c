//! Treats human URIs that differ only in case as one person.

use std::sync::Arc;

use indexmap::IndexSet;

use crate::engine::{Context, HandlerResult, reject_call};
use crate::model::{Index, Member, Review, ReviewRule, Task, fold_address, is_same_address};
use crate::primitives::Text;
use crate::protocol::ErrorCode;
use crate::storage::ScanRange;

/// Applies [`Context::resolve_member_uri`] to each of `uris`, and removes duplicates.
pub(crate) fn resolve_member_uris(context: &Context, uris: Vec<Text>) -> HandlerResult<Vec<Text>> {
    if !context.rules_version().folds_address_case() {
        return Ok(uris);
    }
    let resolved = uris.iter().map(|uri| context.resolve_member_uri(uri));
    let distinct: IndexSet<_, foldhash::fast::FixedState> =
        resolved.collect::<HandlerResult<_>>()?;
    Ok(distinct.into_iter().collect())
}

/// Open reviews name a person who has not joined by the folded URI. Replaces it with `uri`.
pub(crate) fn respell_open_reviews(context: &mut Context, uri: &Text) -> HandlerResult<()> {
    let folded_uri = fold_address(uri);
    if folded_uri == uri.as_str() || !context.rules_version().folds_address_case() {
        return Ok(());
    }
    let index_key = Index::TasksByReviewer.with_key(&*folded_uri);
    let items = context.view().scan_index(&index_key, &ScanRange::ALL)?;
    for mut task in
        context.view().load_objects::<Task>(&items)?.into_iter().map(Arc::unwrap_or_clone)
    {
        task.review.iter_mut().for_each(|review| review.rename_reviewer(&folded_uri, uri));
        context.buffer.put(task);
    }
    Ok(())
}

/// Whether the same person is another member too, which rules version 1 allowed.
pub(super) fn has_other_spelling(context: &Context, member: &Member) -> HandlerResult<bool> {
    let folded_uri = fold_address(&member.uri);
    let index_key = Index::MembersByFoldedUri.with_key(&*folded_uri);
    let items = context.view().scan_index(&index_key, &ScanRange::with_limit(2))?;
    Ok(items.iter().any(|item| item.id != member.uri)
        || (folded_uri != member.uri.as_str()
            && context.view().get::<Member>(&folded_uri)?.is_some()))
}

/// Keeps a person who joined twice under rules version 1 from counting twice in a quorum, or from
/// deciding their own work.
pub(super) fn reject_if_other_spelling_counted(
    context: &Context,
    task: &Task,
    review: &Review,
) -> HandlerResult<()> {
    let sender = context.sender_uri();
    let is_other_spelling = |uri: &&Text| *uri != sender && is_same_address(uri, sender);
    let has_quorum = || {
        let requirements = review.list_requirements();
        requirements.iter().any(|requirement| matches!(requirement.rule, ReviewRule::Quorum(_)))
    };
    let mut barred_uris = review.authors.iter().chain(&task.prior_authors);
    let other_uri = (barred_uris.find(is_other_spelling))
        .or_else(|| review.approvers.iter().find(is_other_spelling).filter(|_| has_quorum()));
    match other_uri.filter(|_| context.rules_version().folds_address_case()) {
        Some(uri) => reject_call(
            ErrorCode::NOT_AUTHORISED,
            format!("{sender} is the same person as {uri}, who wrote or has approved this work"),
        ),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::{ADMIN, ANA, BEN, TestWorkspace};

    fn set_quorum(workspace: &TestWorkspace, reviewers: &[&str]) {
        let policy = json!({"rules": [{"reviewers": reviewers, "rule": "quorum:2"}]});
        workspace.call(ADMIN, "workspace.set_policy", json!({"policy": policy}));
    }

    #[test]
    fn other_spelling_is_the_existing_member() {
        let workspace = TestWorkspace::with_settings(json!({"review_rule": "quorum:2"}));
        workspace.join("human:Dee", "participant");
        for (spelling, expected) in
            [("human:ANA", ANA), ("human:dee", "human:Dee"), ("human:DEE", "human:Dee")]
        {
            let joined = workspace.call(spelling, "participant.join", json!({"type": "human"}));
            assert_eq!(joined["as"], expected);
        }
        let task_id = workspace.request(json!({}));
        workspace.approve("human:dee", &task_id);
        workspace.approve("human:DEE", &task_id);
        assert_eq!(workspace.describe(&task_id)["review"]["approvers"], json!(["human:Dee"]));
    }

    #[test]
    fn policy_names_present_and_future_members_in_any_case() {
        let workspace = TestWorkspace::new();
        set_quorum(&workspace, &["human:Ana", BEN, "human:DEE"]);
        let task_id = workspace.request(json!({}));
        workspace.join("human:Dee", "participant");
        workspace.approve(ANA, &task_id);
        workspace.approve("human:Dee", &task_id);
        assert_eq!(workspace.get_outcome(&task_id), "approved");
    }

    #[test]
    fn invitation_matches_in_any_case() {
        let workspace = TestWorkspace::new();
        workspace.call(ADMIN, "workspace.invite", json!({"uri": "human:DEE", "role": "admin"}));
        workspace.join("human:Dee", "admin");
        workspace.call("human:Dee", "workspace.invite", json!({"uri": "human:Eve"}));
        workspace.call(ADMIN, "workspace.evict", json!({"uri": "human:EVE"}));
    }

    #[test]
    fn person_who_joined_twice_under_first_rules_counts_once() {
        let mut workspace = TestWorkspace::under_first_rules();
        workspace.join("human:Ana", "participant");
        set_quorum(&workspace, &[ANA, "human:Ana", BEN]);
        workspace.restart();
        let task_id = workspace.request(json!({}));
        workspace.approve(ANA, &task_id);
        workspace.call_on_task("human:Ana", "decide.approve", &task_id).unwrap_err();
        workspace.call(ADMIN, "workspace.evict", json!({"uri": "human:Ana"}));
        workspace.approve(BEN, &task_id);
        assert_eq!(workspace.get_outcome(&task_id), "approved");
        workspace.approve(ANA, &workspace.request(json!({})));
    }
}
