//! Whom a whisper, a handoff or a deliberation addresses.
//!
//! Once the policy defines a group, `group:NAME` means its members and an undefined group means
//! nobody. In a workspace without groups it is a broadcast scope, as in CHAP.

use std::sync::Arc;

use crate::engine::{Context, HandlerResult, reject_param};
use crate::model::{Handoff, Member, Whisper, is_same_address, is_scope, parse_issuer_group};
use crate::primitives::Text;

pub(crate) fn is_group(uri: &str) -> bool {
    uri.starts_with("group:")
}

/// Whether a `group:` URI means the members that the policy lists.
fn has_defined_groups(context: &Context) -> bool {
    let policy = context.workspace.as_ref().and_then(|workspace| workspace.policy.as_ref());
    context.rules_version().expands_addressed_groups()
        && policy.is_some_and(|policy| !policy.groups.is_empty())
}

/// Returns the URIs that the policy lists for the group `uri`.
fn find_group<'a>(context: &'a Context, uri: &str) -> Option<&'a [Text]> {
    let policy = context.workspace.as_ref()?.policy.as_ref()?;
    policy.groups.get(uri.strip_prefix("group:")?).map(Vec::as_slice)
}

/// Rejects an undefined group in `addressees`. Returns whether they include a defined one.
pub(crate) fn check_addressed_groups(
    context: &Context,
    path: &str,
    addressees: &[Text],
) -> HandlerResult<bool> {
    let mut groups = addressees.iter().filter(|uri| is_group(uri) && has_defined_groups(context));
    match groups.clone().find(|uri| find_group(context, uri).is_none()) {
        Some(uri) => reject_param(path, format_args!("{uri} is not a defined group")),
        None => Ok(groups.next().is_some()),
    }
}

/// Whether `addressee` means the sender now. `names_defined_group` keeps a group from becoming a
/// broadcast scope when the policy's groups are deleted.
pub(crate) fn addresses_sender(
    context: &Context,
    addressee: &str,
    names_defined_group: bool,
) -> bool {
    let (Some(sender), true) =
        (context.sender.as_deref(), context.rules_version().expands_addressed_groups())
    else {
        return addressee == context.sender_uri() || is_scope(addressee);
    };
    if is_group(addressee) && (names_defined_group || has_defined_groups(context)) {
        find_group(context, addressee).into_iter().flatten().any(|uri| matches_member(uri, sender))
    } else {
        is_scope(addressee) || matches_member(addressee, sender)
    }
}

pub(crate) fn list_addressed_ids(
    context: &Context,
    whispers: &[Arc<Whisper>],
    handoffs: &[Arc<Handoff>],
) -> Vec<Text> {
    let whispers = whispers.iter().filter(|whisper| {
        whisper.askee.iter().any(|uri| addresses_sender(context, uri, whisper.names_defined_group))
    });
    let handoffs = handoffs.iter().filter(|handoff| {
        addresses_sender(context, &handoff.recipient, handoff.names_defined_group)
    });
    whispers
        .map(|whisper| &whisper.id)
        .chain(handoffs.map(|handoff| &handoff.id))
        .cloned()
        .collect()
}

fn matches_member(uri: &str, member: &Member) -> bool {
    match parse_issuer_group(uri) {
        Some(group) => member.oidc_groups.iter().flatten().any(|name| name == group),
        None => is_same_address(uri, &member.uri),
    }
}

/// Returns the current members that the group `addressee` means, or else `addressee` itself.
pub(crate) fn expand_addressee(context: &Context, addressee: &Text) -> HandlerResult<Vec<Text>> {
    let listed_uris = match find_group(context, addressee) {
        Some(uris) => uris,
        None if parse_issuer_group(addressee).is_some() => std::slice::from_ref(addressee),
        None => return Ok(vec![context.resolve_member_uri(addressee)?]),
    };
    let mut members = Vec::new();
    for uri in listed_uris {
        if parse_issuer_group(uri).is_some() {
            let all_members = context.view().load_all::<Member>()?.into_iter();
            members.extend(all_members.filter(|member| matches_member(uri, member)));
        } else {
            members.extend(context.find_member(uri)?);
        }
    }
    Ok(members.iter().map(|member| member.uri.clone()).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::protocol::ErrorCode;
    use crate::testing::{ADMIN, ANA, BEN, CY, HELPER, PAYER, TestWorkspace};

    fn create_workspace() -> TestWorkspace {
        TestWorkspace::with_policy(json!({"groups": {"leads": ["human:ANA", BEN, "human:absent"]}}))
    }

    fn create_task(workspace: &TestWorkspace) -> Value {
        let params = json!({"kind": "note", "input": {}, "assignee": PAYER});
        workspace.call(PAYER, "task.create", params)["task_id"].take()
    }

    fn build_question(workspace: &TestWorkspace, to: &str) -> Value {
        json!({
            "whisper_id": "w", "task_id": create_task(workspace), "to": to, "question": "?",
            "deadline_ms": 1000, "default_if_lapsed": "no",
        })
    }

    #[test]
    fn only_group_members_answer_whisper() {
        let workspace = create_workspace();
        let undefined = build_question(&workspace, "group:laeds");
        let error = workspace.try_call(PAYER, "whisper.ask", undefined).unwrap_err();
        assert_eq!(error.code, ErrorCode::PARAMS);
        workspace.call(PAYER, "whisper.ask", build_question(&workspace, "group:leads"));
        let answer = |sender| {
            workspace.try_call(
                sender,
                "whisper.answer",
                json!({"whisper_id": "w", "answer": "yes"}),
            )
        };
        for sender in [CY, PAYER, HELPER] {
            assert_eq!(answer(sender).unwrap_err().code, ErrorCode::NOT_AUTHORISED);
        }
        for (sender, expected) in [(ANA, json!(["w"])), (CY, json!([]))] {
            assert_eq!(
                workspace.call(sender, "workspace.pending", json!({}))["addressed_ids"],
                expected
            );
        }
        answer(ANA).unwrap();
    }

    #[test]
    fn deleted_group_addresses_nobody() {
        let workspace = create_workspace();
        workspace.call(PAYER, "whisper.ask", build_question(&workspace, "group:leads"));
        workspace.call(ADMIN, "workspace.set_policy", json!({"policy": {}}));
        let params = json!({"whisper_id": "w", "answer": "yes"});
        workspace.try_call(CY, "whisper.answer", params).unwrap_err();
    }

    #[test]
    fn only_group_members_accept_or_decline_handoff() {
        let workspace = create_workspace();
        let tasks = json!([{"task_id": create_task(&workspace)}]);
        let params = json!({"handoff_id": "h", "to": "group:leads", "tasks": tasks});
        workspace.call(PAYER, "handoff.propose", params);
        for method in ["handoff.decline", "handoff.accept"] {
            let error = workspace.try_call(CY, method, json!({"handoff_id": "h"})).unwrap_err();
            assert_eq!(error.code, ErrorCode::HANDOFF_RECIPIENT_NOT_MEMBER);
            workspace.call(ANA, method, json!({"handoff_id": "h"}));
        }
    }

    #[test]
    fn each_group_member_votes_once() {
        let workspace = create_workspace();
        let to = json!(["group:leads", "human:Ben"]);
        let params = json!({"deliberation_id": "d", "to": to, "rule": "all_approve"});
        workspace.call(PAYER, "deliberate.open", params);
        let vote = |sender| {
            workspace.try_call(
                sender,
                "deliberate.vote",
                json!({"deliberation_id": "d", "vote": "yea"}),
            )
        };
        assert_eq!(vote(CY).unwrap_err().code, ErrorCode::DELIB_VOTER_NOT_IN_LIST);
        vote(ANA).unwrap();
        assert_eq!(vote("human:ANA").unwrap_err().code, ErrorCode::DELIB_ALREADY_VOTED);
        vote(BEN).unwrap();
        let result = workspace.call(PAYER, "deliberate.close", json!({"deliberation_id": "d"}));
        assert_eq!(result["outcome"], "approved");
    }
}
