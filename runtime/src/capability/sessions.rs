//! Summaries of one session's events.

use std::collections::{BTreeMap, BTreeSet};

use chap_core::{Json, Text};
use serde::Serialize;

/// Deeper subagents are attached nearer the root, so that a tree stays within JSON's depth limit.
const MAX_DEPTH: usize = 32;

#[derive(Default, Serialize)]
pub struct SessionTree {
    pub session_id: Text,
    pub tool_count: u64,
    pub requested_count: u64,
    pub child_count: usize,
    pub children: Vec<SessionTree>,
}

fn get_event_type(event: &Json) -> Text {
    event.get_text("event_type").unwrap_or_default()
}

fn get_payload_text(event: &Json, name: &str) -> Option<Text> {
    event.get("payload")?.get_text(name)
}

/// Builds the tree of a session's subagents, each with the counts of its own calls.
pub fn build_session_tree(session_id: &Text, events: &[Json]) -> SessionTree {
    let (mut agents, mut parents) = (BTreeMap::<Text, SessionTree>::new(), BTreeMap::new());
    for event in events {
        let node = agents
            .entry(get_payload_text(event, "agent_id").unwrap_or(session_id.clone()))
            .or_default();
        node.tool_count += u64::from(get_event_type(event) == "tool_use");
        node.requested_count += u64::from(get_event_type(event) == "tool_use_requested");
        if let Some((child, parent)) = get_payload_text(event, "child_session_id")
            .zip(get_payload_text(event, "parent_session_id"))
        {
            agents.entry(child.clone()).or_default();
            parents.insert(child, parent);
        }
    }
    let mut root = build_subtree(session_id, &mut agents, &parents, 0);
    while let Some(next) = agents
        .keys()
        .min_by_key(|id| parents.get(*id).is_some_and(|parent| agents.contains_key(parent)))
        .cloned()
    {
        root.children.push(build_subtree(&next, &mut agents, &parents, 1));
    }
    SessionTree { child_count: root.children.len(), ..root }
}

fn build_subtree(
    id: &Text,
    agents: &mut BTreeMap<Text, SessionTree>,
    parents: &BTreeMap<Text, Text>,
    depth: usize,
) -> SessionTree {
    let (counts, mut children) = (agents.remove(id).unwrap_or_default(), Vec::new());
    for (child, _) in parents.iter().filter(|(_, parent)| *parent == id && depth < MAX_DEPTH) {
        children.extend(
            agents.contains_key(child).then(|| build_subtree(child, agents, parents, depth + 1)),
        );
    }
    SessionTree { session_id: id.clone(), child_count: children.len(), children, ..counts }
}

#[derive(Serialize)]
pub struct AutonomyReport {
    pub session_id: Text,
    pub autonomy_event_count: usize,
    /// The number of requested reviews whose outcome the agent has not received.
    pub pending_approvals: usize,
    pub events: Vec<Json>,
}

/// Selects the events about approvals, budgets and hook decisions.
pub fn build_autonomy_report(session_id: Text, mut events: Vec<Json>) -> AutonomyReport {
    events.retain(|event| {
        get_event_type(event).starts_with("approval_")
            || matches!(
                get_event_type(event).as_str(),
                "budget_exceeded" | "policy_would_deny" | "tool_use_requested"
            )
    });
    let mut pending = BTreeSet::new();
    for (event, task_id) in
        events.iter().filter_map(|event| Some((event, get_payload_text(event, "task_id")?)))
    {
        if get_event_type(event) == "approval_requested" {
            pending.insert(task_id)
        } else {
            pending.remove(&task_id)
        };
    }
    AutonomyReport {
        session_id,
        autonomy_event_count: events.len(),
        pending_approvals: pending.len(),
        events,
    }
}
