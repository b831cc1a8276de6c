//! Keeps a workspace that has an admin from losing its last one.

use crate::engine::{Context, HandlerResult, reject_call};
use crate::model::{Index, Kind, Member};
use crate::protocol::{Caller, ErrorCode};
use crate::storage::ScanRange;

/// Rejects the call if `member` is the only admin. `action` completes "it cannot".
pub(crate) fn reject_if_last_admin(
    context: &Context,
    member: &Member,
    action: &str,
) -> HandlerResult<()> {
    if !member.is_admin() || !context.rules_version().enforces_roles() {
        return Ok(());
    }
    let members = context.view().load_all::<Member>()?;
    if members.iter().any(|other| other.is_admin() && other.uri != member.uri) {
        return Ok(());
    }
    let message = format!(
        "{} is the last admin, and cannot {action}; make another member an admin first",
        member.uri
    );
    reject_call(ErrorCode::NOT_AUTHORISED, message)
}

/// Behind a server, the last admin may leave only as the last member. An embedding process may
/// remove it, as in CHAP, since whoever holds the store can appoint another.
pub(crate) fn reject_if_last_admin_leaves(context: &Context, member: &Member) -> HandlerResult<()> {
    if !matches!(context.environment.caller, Caller::Member { .. }) {
        return Ok(());
    }
    let index_key = Index::Objects.with_key(Kind::Member.name());
    match context.view().scan_index(&index_key, &ScanRange::with_limit(2))?.len() {
        2 => reject_if_last_admin(context, member, "leave"),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::protocol::Caller;
    use crate::testing::{ADMIN, ANA, TestWorkspace, WORKSPACE};

    #[test]
    fn last_admin_is_not_demoted_and_does_not_leave() {
        let workspace = TestWorkspace::new();
        let demotion = json!({"uri": ADMIN, "role": "participant"});
        for (method, params) in
            [("workspace.invite", demotion.clone()), ("participant.leave", json!({}))]
        {
            let caller =
                Caller::Member { workspace: WORKSPACE.into(), uri: ADMIN.into(), credential: None };
            let envelope = TestWorkspace::build_envelope(ADMIN, method, params);
            let error = workspace.dispatch(&envelope, &caller).unwrap_err();
            assert!(error.message.contains("last admin"), "{error}");
        }
        workspace.call(ADMIN, "workspace.invite", json!({"uri": ANA, "role": "admin"}));
        workspace.call(ADMIN, "workspace.invite", demotion);
    }

    #[test]
    fn rollback_does_not_demote_last_admin() {
        let workspace = TestWorkspace::new();
        let snapshot = workspace.call(ADMIN, "control.snapshot", json!({"include": ["members"]}));
        workspace.call(ADMIN, "workspace.invite", json!({"uri": ANA, "role": "admin"}));
        workspace.call(ADMIN, "participant.leave", json!({}));
        let params = json!({"snapshot_id": snapshot["snapshot_artefact_id"]});
        let error = workspace.try_call(ANA, "control.rollback", params).unwrap_err();
        assert!(error.message.contains("last admin"), "{error}");
    }

    #[test]
    fn role_change_does_not_invite_removed_member() {
        let workspace = TestWorkspace::new();
        workspace.call(ADMIN, "workspace.evict", json!({"uri": ANA}));
        let params = json!({"uri": ANA, "role": "admin", "members_only": true});
        workspace.try_call(ADMIN, "workspace.invite", params).unwrap_err();
    }
}
