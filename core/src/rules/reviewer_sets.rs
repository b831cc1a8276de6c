//! Turns names and groups into a requirement, at a cost that does not grow with their members.

use std::ops::ControlFlow;

use compact_str::format_compact;
use indexmap::IndexSet;

use crate::engine::{Context, HandlerResult, reject_param};
use crate::model::{
    Index, Member, Requirement, ReviewRule, ReviewerSet, ReviewerSetReference, is_scope,
    parse_issuer_group,
};
use crate::primitives::Text;
use crate::storage::{ScanRange, StoreError};

/// A review names up to this many reviewers, and refers to a set if there are more.
const MAX_NAMED_REVIEWERS: usize = 16;
/// The methods that can change what a policy's groups and rules name.
const POLICY_METHODS: [&str; 4] =
    ["workspace.set_policy", "workspace.evict", "participant.leave", "workspace.invite"];

/// Builds the requirement that `rule` of `selectors` approve. `None` selects every person.
///
/// `source` identifies `selectors` for as long as the policy is unchanged.
pub(super) fn build_requirement(
    context: &mut Context,
    selectors: Option<&[Text]>,
    source: impl FnOnce() -> Text,
    rule: ReviewRule,
) -> HandlerResult<Requirement> {
    let limit = if rule == ReviewRule::All { usize::MAX } else { MAX_NAMED_REVIEWERS + 1 };
    let reviewers = list_reviewers(context, selectors, limit, context.seq())?;
    if reviewers.len() < limit {
        return Ok(Requirement { reviewers, rule, ..Requirement::default() });
    }
    let id = match selectors.filter(|selectors| !selects_everyone(context, selectors)) {
        Some(selectors) => Some(store_set(context, selectors, &source())?),
        None => None,
    };
    let set = Some(ReviewerSetReference { id, seq: context.seq() });
    Ok(Requirement { rule, set, ..Requirement::default() })
}

fn store_set(context: &mut Context, selectors: &[Text], source: &str) -> HandlerResult<Text> {
    let keys = POLICY_METHODS.map(|method| Index::EntriesByMethod.with_key(method));
    let latest = ScanRange { backwards: true, ..ScanRange::with_limit(1) };
    let policy_seq = context.view().union_indexes(&keys, &latest)?.pop().map(|item| item.position);
    let id = format_compact!("{}:{source}", policy_seq.unwrap_or_default());
    if context.view().get::<ReviewerSet>(&id)?.is_none() {
        let mut uris = Vec::new();
        for selector in selectors {
            uris.extend_from_slice(expand_group(context, selector)?);
        }
        context.buffer.put(ReviewerSet { id: id.clone(), uris });
    }
    Ok(id)
}

fn has_groups(context: &Context) -> bool {
    let policy = context.workspace.as_ref().and_then(|workspace| workspace.policy.as_ref());
    policy.is_some_and(|policy| !policy.groups.is_empty())
}

/// Where the policy defines no group, a `group:` URI is a scope, as `workspace:` always is.
pub(super) fn selects_everyone(context: &Context, selectors: &[Text]) -> bool {
    selectors.iter().any(|uri| is_scope(uri) && !(uri.starts_with("group:") && has_groups(context)))
}

fn expand_group<'a>(context: &'a Context, selector: &'a Text) -> HandlerResult<&'a [Text]> {
    let Some(name) = selector.strip_prefix("group:") else {
        return Ok(std::slice::from_ref(selector));
    };
    let policy = context.require_workspace()?.policy.as_ref();
    match policy.and_then(|policy| policy.groups.get(name)) {
        Some(members) => Ok(members),
        None => reject_param("reviewers", format_args!("{selector} is not a defined group")),
    }
}

/// Returns up to `limit` distinct reviewers. A named person is listed even before they join.
pub(super) fn list_reviewers(
    context: &Context,
    selectors: Option<&[Text]>,
    limit: usize,
    joined_before: u64,
) -> HandlerResult<Vec<Text>> {
    let scan_members = |key: &str| -> HandlerResult<Vec<Text>> {
        let range =
            ScanRange { positions: 0..joined_before as i64, ..ScanRange::with_limit(limit) };
        let items = context.view().scan_index(&Index::Reviewers.with_key(key), &range)?;
        Ok(items.into_iter().map(|item| item.id).collect())
    };
    let Some(selectors) = selectors.filter(|selectors| !selects_everyone(context, selectors))
    else {
        let people = scan_members(Member::PEOPLE_KEY)?;
        return if people.is_empty() { scan_members(Member::INITIAL_ADMIN) } else { Ok(people) };
    };
    let mut reviewers = IndexSet::<_, foldhash::fast::FixedState>::default();
    let mut add_reviewers = |uri: &Text| -> HandlerResult<ControlFlow<()>> {
        match parse_issuer_group(uri) {
            Some(_) => reviewers.extend(scan_members(uri)?),
            None => match context.find_member(uri)? {
                Some(member) if member.is_auditor() => {}
                Some(member) => drop(reviewers.insert(member.uri.clone())),
                None => drop(reviewers.insert(uri.clone())),
            },
        }
        Ok(if reviewers.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    };
    'selectors: for selector in selectors {
        for uri in expand_group(context, selector)? {
            if add_reviewers(uri)?.is_break() {
                break 'selectors;
            }
        }
    }
    Ok(reviewers.into_iter().take(limit).collect())
}

pub(super) fn list_set_members(
    context: &Context,
    set: &ReviewerSetReference,
    limit: usize,
) -> HandlerResult<Vec<Text>> {
    let stored = set.id.as_ref().map(|id| load_set(context, id)).transpose()?;
    list_reviewers(context, stored.as_ref().map(|stored| &stored.uris[..]), limit, set.seq)
}

fn load_set(context: &Context, id: &str) -> HandlerResult<std::sync::Arc<ReviewerSet>> {
    let describe_missing = || StoreError(format!("corrupt store: reviewer set {id} is missing"));
    Ok(context.view().get(id)?.ok_or_else(describe_missing)?)
}

/// Whether `requirement` names `member`, or has it in its set.
pub(super) fn includes_member(
    context: &Context,
    requirement: &Requirement,
    member: &Member,
) -> HandlerResult<bool> {
    let is_named = |uri: &Text| uri.eq_ignore_ascii_case(&member.uri);
    if requirement.reviewers.iter().any(is_named) {
        return Ok(true);
    }
    let Some(set) = &requirement.set else { return Ok(false) };
    let keys = if member.seq < set.seq { member.list_reviewer_keys() } else { Vec::new() };
    Ok(match &set.id {
        Some(id) => {
            load_set(context, id)?.uris.iter().any(|uri| is_named(uri) || keys.contains(uri))
        }
        None => keys.iter().any(|key| key == Member::PEOPLE_KEY),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::engine::Options;
    use crate::testing::{ADMIN, ANA, HELPER, PAYER, TestWorkspace};

    fn join_people(workspace: &TestWorkspace, count: usize) -> Vec<String> {
        let uris: Vec<_> = (0..count).map(|index| format!("human:p{index}")).collect();
        uris.iter().for_each(|uri| workspace.join(uri, "participant"));
        uris
    }

    fn set_policy(workspace: &TestWorkspace, policy: Value) {
        workspace.call(ADMIN, "workspace.set_policy", json!({"policy": policy}));
    }

    fn count_inbox(workspace: &TestWorkspace, uri: &str) -> usize {
        workspace.call(ADMIN, "task.list", json!({"reviewer": uri}))["tasks"]
            .as_array()
            .unwrap()
            .len()
    }

    #[test]
    fn review_size_does_not_grow_with_the_members() {
        let [small_size, large_size] = [10, 500].map(|count| {
            let workspace = TestWorkspace::new();
            join_people(&workspace, count);
            workspace.describe(&workspace.request(json!({})))["review"].to_string().len()
        });
        assert!(large_size <= small_size, "{large_size} > {small_size}");
    }

    #[test]
    fn set_of_everyone_has_only_the_people_of_its_time() {
        let workspace = TestWorkspace::with_settings(json!({"review_rule": "quorum:2"}));
        let people = join_people(&workspace, 40);
        workspace.join("human:audit", "auditor");
        let task_id = workspace.request(json!({}));
        workspace.join("human:late", "participant");
        for uri in ["human:audit", "human:late", HELPER] {
            assert!(workspace.call_on_task(uri, "decide.approve", &task_id).is_err(), "{uri}");
            assert_eq!(count_inbox(&workspace, uri), 0, "{uri}");
        }
        for _ in 0..2 {
            workspace.approve(&people[39], &task_id);
        }
        assert_eq!(workspace.get_outcome(&task_id), "pending");
        assert_eq!((count_inbox(&workspace, &people[39]), count_inbox(&workspace, ANA)), (0, 1));
        workspace.approve(ANA, &task_id);
        workspace.call_on_task(PAYER, "task.claim", &task_id).unwrap();
    }

    #[test]
    fn large_group_is_stored_once_and_outlasts_a_change_of_policy() {
        let workspace = TestWorkspace::new();
        let people = join_people(&workspace, 60);
        let build_policy = |group: &[String]| json!({"groups": {"leads": group}, "rules": [{"reviewers": ["group:leads"]}]});
        set_policy(&workspace, build_policy(&people[..30]));
        let [first_id, second_id] = [1, 2].map(|amount| workspace.request(json!(amount)));
        set_policy(&workspace, build_policy(&people[30..]));
        let third_id = workspace.request(json!(3));

        let get_set_id =
            |id| workspace.describe(id)["review"]["requirements"][0]["set"]["id"].take();
        assert_eq!(get_set_id(&first_id), get_set_id(&second_id));
        assert_ne!(get_set_id(&first_id), get_set_id(&third_id));
        for (task_id, outsider, reviewer) in [(first_id, 59, 29), (third_id, 29, 59)] {
            assert!(workspace.call_on_task(&people[outsider], "decide.approve", &task_id).is_err());
            workspace.approve(&people[reviewer], &task_id);
            assert_eq!(workspace.get_outcome(&task_id), "approved");
        }
    }

    #[test]
    fn large_group_counts_only_its_members() {
        let workspace = TestWorkspace::new();
        let mut group: Vec<_> = (0..100).map(|index| format!("human:absent{index}")).collect();
        group.push(ANA.into());
        for (rule, can_pass) in [("quorum:1", true), ("quorum:2", false)] {
            set_policy(&workspace, json!({"rules": [{"reviewers": group, "rule": rule}]}));
            assert_eq!(workspace.try_request(json!({}), json!({})).is_ok(), can_pass);
        }
    }

    #[test]
    fn initial_admin_reviews_only_while_it_is_the_only_person() {
        let workspace = TestWorkspace::without_members(Options::default(), json!({}));
        workspace.join("human:admin", "admin");
        workspace.join(PAYER, "participant");
        let list_reviewers = || {
            let task_id = workspace.request(json!({}));
            workspace.call_on_task(PAYER, "task.describe", &task_id).unwrap()["review"]["requested_to"].take()
        };
        assert_eq!(list_reviewers(), json!(["human:admin"]));
        workspace.join(ANA, "participant");
        assert_eq!(list_reviewers(), json!([ANA]));
    }
}
