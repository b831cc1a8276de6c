//! What an authenticated agent may read: its own tasks, their entries, and what is addressed to it.

use std::sync::Arc;

use super::context::Context;
use super::error::{HandlerResult, reject_call, reject_param};
use super::lapse::LAPSE_METHOD;
use crate::model::{Deliberation, Handoff, Index, IndexKey, Kind, Model, Policy, Task, Whisper};
use crate::primitives::Text;
use crate::protocol::{Caller, Entry, ErrorCode};
use crate::storage::{IndexEntry, ReadView, ScanRange, StoreResult};

/// Bounds the cost of checking one task.
const MAX_SUCCESSOR_DEPTH: usize = 16;

/// The read permissions of an authenticated agent, or of a service without a role.
pub(crate) struct AgentScope<'a> {
    pub uri: &'a Text,
    view: &'a dyn ReadView,
    policy: Option<&'a Policy>,
}

impl<'a> AgentScope<'a> {
    /// Returns `None` if the caller may read the whole workspace.
    #[inline]
    pub fn from_context(context: &'a Context) -> Option<Self> {
        let Caller::Member { uri, .. } = context.environment.caller else { return None };
        let is_unrestricted =
            context.sender.as_ref().is_some_and(|sender| sender.can_read_all_tasks());
        let policy = context.workspace.as_ref().and_then(|workspace| workspace.policy.as_deref());
        (!is_unrestricted).then_some(Self { uri, view: context.view(), policy })
    }

    /// Whether `recipients` name the agent, its workspace, or a policy group that contains it.
    fn is_recipient(&self, recipients: &[Text]) -> bool {
        let is_group_member = |group: &Text| {
            self.policy
                .and_then(|policy| policy.expand_groups(std::slice::from_ref(group)).ok())
                .is_some_and(|members| members.contains(self.uri))
        };
        recipients.iter().any(|uri| {
            uri == self.uri
                || uri.starts_with("workspace:")
                || (uri.starts_with("group:") && is_group_member(uri))
        })
    }

    /// Only people decide a required review, so it is never addressed to an agent.
    pub fn is_reviewer(&self, task: &Task) -> bool {
        !task.requires_review()
            && task.review.as_ref().is_some_and(|review| {
                review.addresses(self.uri) && self.is_recipient(&review.requested_to)
            })
    }

    pub fn is_task_party(&self, task: &Task) -> bool {
        [&task.assignee, &task.delegator].contains(&self.uri)
            || task.completer.as_ref() == Some(self.uri)
            || task.prior_authors.contains(self.uri)
            || self.is_reviewer(task)
    }

    /// The assignee of a successor also reads the tasks that it replaces.
    pub fn can_read_task(&self, task: &Task) -> StoreResult<bool> {
        if self.is_task_party(task) {
            return Ok(true);
        }
        let mut successor_id = task.successor().cloned();
        for _ in 0..MAX_SUCCESSOR_DEPTH {
            let successor = successor_id.map(|id| self.view.get::<Task>(&id)).transpose()?;
            let Some(successor) = successor.flatten() else { break };
            if successor.assignee == *self.uri {
                return Ok(true);
            }
            successor_id = successor.successor().cloned();
        }
        Ok(false)
    }

    /// False if the task does not exist.
    pub fn can_read_task_id(&self, task_id: &str) -> StoreResult<bool> {
        self.check_object(Some(task_id.into()), |task| self.can_read_task(task))
    }

    pub fn can_read_whisper(&self, whisper: &Whisper) -> StoreResult<bool> {
        Ok(whisper.asker == *self.uri
            || self.is_recipient(&whisper.askee)
            || self.can_read_task_id(&whisper.task_id)?)
    }

    pub fn is_deliberation_party(&self, deliberation: &Deliberation) -> bool {
        deliberation.opener == *self.uri || self.is_recipient(&deliberation.participants)
    }

    pub fn can_read_deliberation(&self, deliberation: &Deliberation) -> StoreResult<bool> {
        Ok(self.is_deliberation_party(deliberation)
            || deliberation.task_id.as_ref().map_or(Ok(false), |id| self.can_read_task_id(id))?)
    }

    /// A handoff describes several tasks, so owning one of them is not sufficient.
    pub fn is_handoff_party(&self, handoff: &Handoff) -> bool {
        handoff.proposer == *self.uri
            || handoff.accepted_by.as_ref() == Some(self.uri)
            || self.is_recipient(std::slice::from_ref(&handoff.recipient))
    }

    pub fn can_read_entry(&self, entry: &Entry) -> StoreResult<bool> {
        let (method, params) = (entry.method(), entry.params());
        let names_agent = |name| params.get_text(name).as_ref() == Some(self.uri);
        if names_agent("from") {
            return Ok(true);
        }
        // Any member can have a refused call indexed under any task.
        if entry.refused.is_some() {
            return Ok(false);
        }
        let get_assigned_id = |name| entry.get_assigned(name)?.deserialize::<Text>().ok();
        let get_id = |name| get_assigned_id(name).or_else(|| params.get_text(name));
        let is_about = |prefix, id_name| {
            method.starts_with(prefix) || (method == LAPSE_METHOD && get_id(id_name).is_some())
        };
        if is_about("whisper.", "whisper_id") {
            self.check_object(get_id("whisper_id"), |whisper| self.can_read_whisper(whisper))
        } else if is_about("deliberate.", "deliberation_id") {
            self.check_object(get_id("deliberation_id"), |deliberation| {
                self.can_read_deliberation(deliberation)
            })
        } else if is_about("handoff.", "handoff_id") {
            self.check_object(get_id("handoff_id"), |handoff| Ok(self.is_handoff_party(handoff)))
        } else if matches!(&*method, "control.pause" | "control.resume")
            && (names_agent("participant_uri") || names_agent("uri"))
        {
            Ok(true)
        } else {
            // The entry that creates a successor contains the successor's input.
            let task_id = get_assigned_id("new_task_id").or_else(|| get_id("task_id"));
            self.check_object(task_id, |task| self.can_read_task(task))
        }
    }

    fn check_object<T: Model>(
        &self,
        id: Option<Text>,
        predicate: impl FnOnce(&T) -> StoreResult<bool>,
    ) -> StoreResult<bool> {
        let object: Option<Arc<T>> = id.map(|id| self.view.get(&id)).transpose()?.flatten();
        object.map_or(Ok(false), |object| predicate(&object))
    }

    /// Scans the tasks under all of `filters` that the agent is assigned, created or is asked to
    /// review. No other task is scanned, so a cursor discloses nothing about one.
    pub fn scan_tasks(
        &self,
        filters: &[IndexKey],
        range: &ScanRange,
    ) -> StoreResult<Vec<IndexEntry>> {
        let scan =
            |keys: &[IndexKey]| self.view.intersect_indexes(&[keys, filters].concat(), range);
        let assigned_tasks = Index::TasksByAssignee.with_key(self.uri.clone());
        if filters.contains(&assigned_tasks) {
            return scan(&[]);
        }
        let mut items = scan(&[assigned_tasks])?;
        items.extend(scan(&[Index::TasksByReviewer.with_key(self.uri.clone())])?);
        // A task's position is the `seq` of the entry that created it.
        let all_tasks = Index::Objects.with_key(Kind::Task.name());
        let sent_entries = Index::EntriesBySender.with_key(self.uri.clone());
        for IndexEntry { position, .. } in scan(&[all_tasks.clone(), sent_entries])? {
            if items.iter().all(|item| item.position != position) {
                let range = ScanRange { positions: position..position + 1, ..ScanRange::ALL };
                items.extend(self.view.scan_index(&all_tasks, &range)?);
            }
        }
        Ok(range.select(items))
    }
}

/// Loads a task for a read. One that the caller may not read is reported as unknown.
pub(crate) fn load_readable_task(context: &Context, task_id: &str) -> HandlerResult<Task> {
    let task = context.load_task(task_id)?;
    match AgentScope::from_context(context) {
        Some(scope) if !scope.can_read_task(&task)? => reject_param("task_id", "Unknown task"),
        _ => Ok(task),
    }
}

/// Rejects an authenticated agent's call to a method that covers the whole workspace.
pub(crate) fn reject_if_agent(context: &Context) -> HandlerResult<()> {
    let Some(scope) = AgentScope::from_context(context) else { return Ok(()) };
    let message = format!(
        "{} covers the whole workspace, and {} has access to its own tasks only",
        context.call.method.name, scope.uri
    );
    reject_call(ErrorCode::NOT_AUTHORISED, message)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::{ADMIN, ANA, BEN, HELPER, PAYER, TestWorkspace};

    const SECRET: &str = "payer-secret";

    fn format_reply(
        workspace: &TestWorkspace,
        sender: &str,
        method: &str,
        params: &Value,
    ) -> String {
        format!("{:?}", workspace.try_call_as(sender, method, params.clone()))
    }

    fn build_event(correlation_id: &str) -> Value {
        json!({
            "event_id": "evt_1", "event_type": "tool_use", "invocation_id": "inv_1",
            "capability_id": "shell", "host_id": "host", "timestamp": "2027-01-01T00:00:00.000000Z",
            "correlation": {"correlation_id": correlation_id}, "payload": {"cwd": SECRET},
        })
    }

    #[test]
    fn agent_reads_its_own_data_and_no_other_agents() {
        let workspace = TestWorkspace::new();
        let task_id = workspace.request(json!(SECRET));
        let seq = workspace.read_entries().len() - 1;
        let open_id = workspace.request(json!(SECRET));
        workspace.call(ANA, "decide.approve", json!({"task_id": task_id, "comment": SECRET}));
        workspace.call_on_task(PAYER, "task.claim", &task_id).unwrap();
        let whisper = json!({
            "to": ANA, "task_id": open_id, "question": SECRET, "deadline_ms": 1000,
            "default_if_lapsed": SECRET, "whisper_id": "w",
        });
        workspace.call(PAYER, "whisper.ask", whisper);
        workspace.call(
            PAYER,
            "deliberate.open",
            json!({"to": ANA, "rule": "all_approve", "question": SECRET}),
        );
        workspace.call(
            PAYER,
            "evidence.append",
            json!({"event": build_event("c"), "result": SECRET}),
        );
        workspace.advance_clock(2);

        for (method, params) in [
            ("task.describe", json!({"task_id": task_id})),
            ("task.wait", json!({"task_id": task_id})),
            ("task.list", json!({})),
            ("task.list", json!({"assignee": PAYER})),
            ("task.list", json!({"reviewer": ANA})),
            ("audit.read", json!({})),
            ("audit.read", json!({"newest_first": true})),
            ("audit.read", json!({"filter": {"from": ANA}})),
            ("audit.read", json!({"filter": {"method": "notify.message"}})),
            ("audit.read", json!({"filter": {"task_id": task_id}})),
            ("audit.prove", json!({"task_id": task_id})),
            ("audit.prove", json!({"seq": seq})),
            ("workspace.pending", json!({})),
            ("whisper.describe", json!({"whisper_id": "w"})),
            ("evidence.read", json!({"correlation_id": "c"})),
            ("evidence.describe", json!({"correlation_id": "c"})),
            ("evidence.describe", json!({"invocation_id": "inv_1"})),
            ("evidence.sessions", json!({})),
        ] {
            for reader in [PAYER, BEN, ADMIN] {
                let reply = format_reply(&workspace, reader, method, &params);
                assert!(reply.contains(SECRET), "{reader} {method} {params}: {reply}");
            }
            let reply = format_reply(&workspace, HELPER, method, &params);
            assert!(!reply.contains(SECRET) && !reply.contains("tsk_"), "{method}: {reply}");
        }
        assert!(workspace.try_call_as(PAYER, "audit.export", json!({})).is_err());
        workspace.try_call_as(PAYER, "audit.checkpoint", json!({})).unwrap();
    }

    #[test]
    fn agent_cannot_change_a_foreign_session_or_invocation() {
        let workspace = TestWorkspace::new();
        let append = |sender, params| workspace.try_call_as(sender, "evidence.append", params);
        append(PAYER, json!({"event": build_event("c"), "once": true})).unwrap();
        assert!(append(HELPER, json!({"event": build_event("c")})).is_err());
        assert!(append(HELPER, json!({"event": build_event("d"), "result": 1})).is_err());
        append(PAYER, json!({"event": build_event("c"), "result": 1})).unwrap();
    }

    #[test]
    fn invocation_from_first_rules_belongs_to_the_agent_that_started_it() {
        let mut workspace = TestWorkspace::under_first_rules();
        let params = json!({"event": build_event("c"), "once": true, "result": SECRET});
        workspace.call(PAYER, "evidence.append", params);
        workspace.restart();
        let params = json!({"correlation_id": "c", "invocation_id": "inv_1"});
        let describe = |sender| workspace.try_call_as(sender, "evidence.describe", params.clone());
        assert_eq!(describe(PAYER).unwrap()["invocation"]["result"], SECRET);
        assert!(describe(HELPER).unwrap()["invocation"].is_null());
    }

    #[test]
    fn delegator_and_addressed_reviewer_read_the_task() {
        let workspace = TestWorkspace::new();
        let create = |sender, assignee| {
            let params = json!({"kind": "draft", "input": 1, "assignee": assignee});
            workspace.call(sender, "task.create", params)["task_id"].take()
        };
        let (delegated, reviewed) = (create(HELPER, PAYER), create(PAYER, PAYER));
        create(PAYER, PAYER);
        let assigned = create(ANA, HELPER);
        workspace.call(
            PAYER,
            "review.request",
            json!({"task_id": reviewed, "artefact": 1, "to": HELPER}),
        );

        let (mut listed, mut cursor) = (Vec::new(), json!(0));
        while !cursor.is_null() {
            let params = json!({"limit": 1, "cursor": cursor});
            let mut page = workspace.try_call_as(HELPER, "task.list", params).unwrap();
            listed.push(page["tasks"][0]["id"].take());
            cursor = page["next_cursor"].take();
        }
        assert_eq!(listed, [delegated, reviewed.clone(), assigned]);
        workspace.try_call_as(HELPER, "decide.approve", json!({"task_id": reviewed})).unwrap();
    }

    #[test]
    fn wait_omits_the_artefact_of_a_foreign_successor() {
        let workspace = TestWorkspace::new();
        let task =
            json!({"kind": "draft", "input": 1, "assignee": HELPER, "review_required": true});
        let task_id = workspace.call(HELPER, "task.create", task)["task_id"].take();
        let successor = json!({"kind": "draft", "assignee": PAYER, "input": SECRET});
        let params = json!({"task_id": task_id, "successor_task": successor});
        let new_id = workspace.call(ADMIN, "control.supersede", params)["new_task_id"].take();
        workspace.call(PAYER, "task.complete", json!({"task_id": new_id, "output": SECRET}));
        for method in ["task.wait", "audit.prove", "audit.read"] {
            let reply = format_reply(&workspace, HELPER, method, &json!({"task_id": task_id}));
            assert!(reply.starts_with("Ok") && !reply.contains(SECRET), "{method}: {reply}");
        }
        workspace.try_call_as(PAYER, "task.describe", json!({"task_id": task_id})).unwrap();
    }

    #[test]
    fn description_omits_the_policy() {
        let workspace = TestWorkspace::with_policy(json!({"rules": [{"kind": "refund"}]}));
        let describe =
            |sender| workspace.try_call_as(sender, "workspace.describe", json!({})).unwrap();
        assert!(describe(PAYER)["policy"].is_null() && describe(ANA)["policy"].is_object());
        assert_eq!(describe(PAYER)["members"], describe(ANA)["members"]);
    }

    #[test]
    fn log_page_ends_after_many_unreadable_entries() {
        let workspace = TestWorkspace::new();
        for sender in std::iter::repeat_n(PAYER, 20_001).chain([HELPER]) {
            workspace.call(sender, "audit.note", json!({"kind": "note", "body": 1}));
        }
        let read = |from_seq: &Value| {
            let params =
                json!({"range": {"from_seq": from_seq}, "filter": {"method": "audit.note"}});
            workspace.try_call_as(HELPER, "audit.read", params).unwrap()
        };
        let first_page = read(&json!(0));
        assert_eq!((&first_page["entries"], &first_page["truncated"]), (&json!([]), &json!(true)));
        assert_eq!(read(&first_page["next_seq"])["entries"].as_array().unwrap().len(), 1);
    }
}
