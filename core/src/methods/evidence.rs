use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::capability::{Event, EvidenceOutcome};
use crate::engine::{
    AgentScope, Context, Handler, HandlerResult, REMOTE_PAGE_BYTES, reject_call, reject_param,
};
use crate::json::{Json, object};
use crate::model::{AgentSession, Correlation, EventCount, Index, Invocation, Kind};
use crate::primitives::Text;
use crate::protocol::{ErrorCode, MAX_NAME_BYTES};
use crate::storage::{ReadView, ScanRange, StoreResult};

const MAX_PAGE_SIZE: usize = 1000;

/// Appends a capability host's event to the log and to its correlation's hash chain.
#[derive(Deserialize, JsonSchema)]
pub(super) struct EvidenceAppend {
    event: Event,
    /// Refuses the event if the correlation has started this many executions.
    action_limit: Option<u64>,
    /// Refuses the event if its invocation was already started, and records this start.
    once: Option<bool>,
    /// The result to return when the invocation is retried.
    result: Option<Json>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Appended")]
pub(super) struct AppendResponse {
    sequence: u64,
}

impl Handler for EvidenceAppend {
    type Response = AppendResponse;

    fn run(self, context: &mut Context) -> HandlerResult<AppendResponse> {
        let (event, id) = (&self.event, self.event.correlation_id());
        if !(1..=MAX_NAME_BYTES).contains(&id.len()) || !event.payload.is_object() {
            return reject_param(
                "event",
                format_args!(
                    "payload must be an object, and correlation_id must be 1 to {MAX_NAME_BYTES} bytes"
                ),
            );
        }
        let mut correlation = context.view().get::<Correlation>(&id)?.map_or_else(
            || Correlation { id: id.clone(), ..Correlation::default() },
            Arc::unwrap_or_clone,
        );
        self.check_ownership(context, &correlation)?;
        if self.action_limit.is_some_and(|limit| correlation.executions >= limit) {
            return Err(ErrorCode::NOT_AUTHORISED
                .with_message("The correlation has used its action limit")
                .with_data(object! { "executions": correlation.executions })
                .into());
        }
        if self.once.is_some() || self.result.is_some() {
            if self.once == Some(true)
                && context.view().get::<Invocation>(&event.invocation_id)?.is_some()
            {
                return reject_call(
                    ErrorCode::ALREADY_CLAIMED,
                    format!("Invocation {} has been started before", event.invocation_id),
                );
            }
            context.buffer.put(Invocation {
                id: event.invocation_id.clone(),
                action_digest: event.action_digest,
                result: self.result,
                sender: context
                    .rules_version()
                    .enforces_roles()
                    .then(|| context.sender_uri().clone()),
            });
        }
        let sequence =
            context.view().get::<EventCount>(&Text::default())?.map_or(1, |count| count.0 + 1);
        let seal = event
            .seal(sequence, correlation.head.take())
            .or_else(|cause| reject_param("event/payload", cause))?;
        context.assign_value("seal", &seal)?;
        correlation.head = Some(seal.content_hash);
        correlation.executions += u64::from(event.event_type == "execution_started");
        update_session(&mut correlation, event, context.seq());
        context.index_under_correlation(id);
        context.buffer.put(correlation);
        context.buffer.put(EventCount(sequence));
        Ok(AppendResponse { sequence })
    }
}

impl EvidenceAppend {
    /// Hosts may share a correlation, but an agent cannot change another's session or invocation.
    fn check_ownership(&self, context: &Context, correlation: &Correlation) -> HandlerResult<()> {
        let Some(AgentScope { uri, .. }) = AgentScope::from_context(context) else { return Ok(()) };
        let view = context.view();
        if correlation.session.is_some() && !is_correlation_owner(view, uri, &correlation.id)? {
            let message = format!("Session {} belongs to another member", correlation.id);
            return reject_call(ErrorCode::NOT_AUTHORISED, message);
        }
        // With `once`, the handler refuses any invocation that exists.
        if self.once != Some(true)
            && (self.once.is_some() || self.result.is_some())
            && let Some(invocation) = view.get::<Invocation>(&self.event.invocation_id)?
            && !is_invocation_owner(view, uri, &invocation, Some(&correlation.id))?
        {
            let message = format!("Invocation {} belongs to another member", invocation.id);
            return reject_call(ErrorCode::NOT_AUTHORISED, message);
        }
        Ok(())
    }
}

/// Whether `uri` sent the correlation's first event.
fn is_correlation_owner(
    view: &dyn ReadView,
    uri: &Text,
    correlation_id: &Text,
) -> StoreResult<bool> {
    let index_key = Index::EntriesByCorrelation.with_key(correlation_id.clone());
    let Some(first) = view.scan_index(&index_key, &ScanRange::with_limit(1))?.pop() else {
        return Ok(false);
    };
    let range = ScanRange { positions: first.position..first.position + 1, ..ScanRange::ALL };
    Ok(!view.scan_index(&Index::EntriesBySender.with_key(uri.clone()), &range)?.is_empty())
}

/// An invocation from rules version 1 has no `sender`, so its start is searched for among the
/// latest events that `uri` appended to `correlation_id`.
fn is_invocation_owner(
    view: &dyn ReadView,
    uri: &Text,
    invocation: &Invocation,
    correlation_id: Option<&Text>,
) -> StoreResult<bool> {
    let (None, Some(correlation_id)) = (&invocation.sender, correlation_id) else {
        return Ok(invocation.sender.as_ref() == Some(uri));
    };
    let index_keys = [
        Index::EntriesByCorrelation.with_key(correlation_id.clone()),
        Index::EntriesBySender.with_key(uri.clone()),
    ];
    let range = ScanRange { backwards: true, ..ScanRange::with_limit(MAX_PAGE_SIZE) };
    for item in view.intersect_indexes(&index_keys, &range)? {
        let params = view.get_entry(item.position as u64)?.params();
        let id = params.get("event").and_then(|event| event.get_text("invocation_id"));
        let is_start = params.get("once").is_some_and(|once| once.as_str() == "true");
        if is_start && id.as_ref() == Some(&invocation.id) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn update_session(correlation: &mut Correlation, event: &Event, seq: u64) {
    let kind = event.event_type.as_str();
    let is_session_approval = || {
        kind == "approval_requested"
            && event
                .subject
                .as_ref()
                .and_then(|subject| subject.get_text("type"))
                .is_some_and(|kind| kind == "agent_session")
    };
    if correlation.session.is_none()
        && !matches!(kind, "tool_use_requested" | "tool_use" | "session_completed")
        && !is_session_approval()
    {
        return;
    }
    let session = correlation.session.get_or_insert_with(|| {
        let (session_id, host_id, started_at) =
            (correlation.id.clone(), event.host_id.clone(), event.timestamp.clone());
        Box::new(AgentSession { session_id, host_id, started_at, ..AgentSession::default() })
    });
    (session.seq, session.last_event_at) = (seq, event.timestamp.clone());
    session.cwd = session
        .cwd
        .take()
        .or_else(|| event.subject.as_ref().unwrap_or(&event.payload).get_text("cwd"));
    session.ended = event.payload.get("ended").is_some_and(|flag| flag.as_str() == "true");
    session.requested_count += u64::from(kind == "tool_use_requested");
    session.blocked_count +=
        u64::from(kind == "tool_use_requested" && event.outcome == Some(EvidenceOutcome::Denied));
    session.tool_count += u64::from(kind == "tool_use");
}

/// Reads a page of one correlation's events, oldest first. An authenticated agent receives only the
/// events that it appended.
#[derive(Deserialize, JsonSchema)]
pub(super) struct EvidenceRead {
    correlation_id: Text,
    /// Includes `content_hash` and `prev_hash`.
    hashes: Option<bool>,
    /// The `next_cursor` of the previous page.
    cursor: Option<i64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct EventPage {
    pub events: Vec<Json>,
    /// Present if there is another page.
    pub next_cursor: Option<i64>,
}

impl Handler for EvidenceRead {
    type Response = EventPage;

    fn run(self, context: &mut Context) -> HandlerResult<EventPage> {
        let (mut range, mut page, mut bytes) = (
            ScanRange::with_limit(MAX_PAGE_SIZE + 1),
            EventPage { events: Vec::new(), next_cursor: None },
            0,
        );
        range.skip_to(self.cursor.unwrap_or_default());
        let mut index_keys = vec![Index::EntriesByCorrelation.with_key(self.correlation_id)];
        index_keys.extend(
            AgentScope::from_context(context)
                .map(|scope| Index::EntriesBySender.with_key(scope.uri.clone())),
        );
        for item in context.view().intersect_indexes(&index_keys, &range)? {
            if page.events.len() == MAX_PAGE_SIZE || bytes > REMOTE_PAGE_BYTES {
                page.next_cursor = Some(item.position);
                break;
            }
            let entry = context.view().get_entry(item.position as u64)?;
            let (logged, seal) = (
                entry.params().get("event").unwrap_or_default(),
                entry.get_assigned("seal").unwrap_or_default().deserialize()?,
            );
            bytes += logged.as_str().len();
            page.events.push(Event::to_published(&logged, seal, self.hashes == Some(true))?);
        }
        Ok(page)
    }
}

/// Returns the state that a host checks before it starts an execution.
#[derive(Deserialize, JsonSchema)]
pub(super) struct EvidenceDescribe {
    correlation_id: Option<Text>,
    invocation_id: Option<Text>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct EvidenceDescription {
    /// The number of executions that the correlation has started.
    pub executions: u64,
    pub session: Option<Box<AgentSession>>,
    pub invocation: Option<Arc<Invocation>>,
}

impl Handler for EvidenceDescribe {
    type Response = EvidenceDescription;

    fn run(self, context: &mut Context) -> HandlerResult<EvidenceDescription> {
        let correlation = self
            .correlation_id
            .as_ref()
            .map(|id| context.view().get::<Correlation>(id))
            .transpose()?
            .flatten()
            .unwrap_or_default();
        let view = context.view();
        let mut session = correlation.session.clone();
        let mut invocation: Option<Arc<Invocation>> =
            self.invocation_id.map(|id| view.get(&id)).transpose()?.flatten();
        if let Some(AgentScope { uri, .. }) = AgentScope::from_context(context) {
            if session.is_some() && !is_correlation_owner(view, uri, &correlation.id)? {
                session = None;
            }
            if let Some(stored) = &invocation
                && !is_invocation_owner(view, uri, stored, self.correlation_id.as_ref())?
            {
                invocation = None;
            }
        }
        Ok(EvidenceDescription { executions: correlation.executions, session, invocation })
    }
}

/// Lists coding agents' sessions, the most recently active first.
#[derive(Deserialize, JsonSchema)]
pub(super) struct EvidenceSessions {
    /// 20 by default, and at most 1000.
    limit: Option<usize>,
    /// The `seq` of the last session of the previous page.
    before: Option<i64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SessionPage {
    pub sessions: Vec<AgentSession>,
}

impl Handler for EvidenceSessions {
    type Response = SessionPage;

    fn run(self, context: &mut Context) -> HandlerResult<SessionPage> {
        let mut range = ScanRange {
            positions: 0..self.before.unwrap_or(i64::MAX),
            limit: self.limit.unwrap_or(20).min(MAX_PAGE_SIZE),
            backwards: true,
        };
        let (view, scope) = (context.view(), AgentScope::from_context(context));
        let (index_key, mut sessions) =
            (Index::Objects.with_key(Kind::Correlation.name()), Vec::new());
        while sessions.len() < range.limit {
            let items = view.scan_index(&index_key, &range)?;
            let Some(last) = items.last() else { break };
            range.skip_past(last.position);
            for correlation in view.load_objects::<Correlation>(&items)? {
                let is_readable = scope.as_ref().map_or(Ok(true), |scope| {
                    is_correlation_owner(view, scope.uri, &correlation.id)
                })?;
                sessions.extend(correlation.session.as_deref().filter(|_| is_readable).cloned());
            }
        }
        sessions.truncate(range.limit);
        Ok(SessionPage { sessions })
    }
}
