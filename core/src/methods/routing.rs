//! Routing decisions. Each uses the application's hook if configured, and otherwise a default based
//! on the task's hints.

use compact_str::format_compact;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::engine::{
    Context, Handler, HandlerResult, Hook, HookResult, filter_non_empty, reject_call,
};
use crate::json::{Json, JsonMap, JsonObject, object};
use crate::model::{RouteDecision, Task};
use crate::primitives::Text;
use crate::protocol::{COORDINATOR, ErrorCode};
use crate::rules::{check_addressed_groups, check_transfer, is_group};

struct RoutingHints(JsonMap<Json>);

impl RoutingHints {
    fn from_task(task: &Task, overrides: Option<&JsonObject>) -> Self {
        let sources = task.routing_hints.iter().chain(overrides);
        Self(
            sources
                .flat_map(|hints| hints.members())
                .map(|(name, value)| (name.into(), value))
                .collect(),
        )
    }

    /// From 0 for `low` to 3 for `critical`; anything unknown is `medium`.
    fn criticality(&self) -> usize {
        let level = self.0.get("criticality").and_then(Json::text);
        ["low", "medium", "high", "critical"]
            .iter()
            .position(|name| level.as_deref() == Some(name))
            .unwrap_or(1)
    }

    /// Parses a number, or a decimal string as used under `integers_only`.
    fn confidence(&self) -> f64 {
        self.0
            .get("confidence")
            .and_then(|value| value.as_str().trim_matches('"').parse().ok())
            .unwrap_or(1.0)
    }

    fn names(&self) -> Vec<&Text> {
        self.0.keys().collect()
    }
}

/// Returns the hook's response; `None` if the hook is not configured.
fn call_routing_hook<T>(
    context: &mut Context,
    hook: Hook,
    task: &Task,
    argument: &impl Serialize,
) -> HandlerResult<Option<T>>
where
    T: Serialize + DeserializeOwned,
{
    match context
        .call_hook(hook, || Ok(vec![Json::from_value(task)?, Json::from_value(argument)?]))?
    {
        HookResult::Returned(response) => Ok(Some(response)),
        HookResult::NoHook => Ok(None),
        HookResult::Failed => reject_call(
            ErrorCode::ROUTING_POLICY_UNREACHABLE,
            format!("{hook} failed, or returned a response of the wrong shape"),
        ),
    }
}

/// Stores a [`RouteDecision`] and returns its id.
fn record_route_decision(
    context: &mut Context,
    task: &Task,
    hints: &RoutingHints,
    outcome: Json,
    justification: &Json,
    extra: Json,
) -> HandlerResult<Text> {
    let id = context.generate_id::<RouteDecision>("decision_artefact", "art")?;
    context.buffer.put(RouteDecision {
        id: id.clone(),
        seq: context.seq(),
        decision_type: Text::const_new(context.call.method.name),
        outcome,
        produced_by: COORDINATOR,
        produced_at: context.now(),
        task: task.id.clone(),
        policy_id: justification
            .get_text("policy_id")
            .or_else(|| justification.get_text("rule_id")),
        hints_observed: Json::from_value(&hints.0)?,
        rationale: justification.get_text("summary").unwrap_or_default(),
        extra,
    });
    Ok(id)
}

/// Assigns a task to one of the candidates: by default the first member who is not paused.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TaskRoute {
    task_id: Text,
    candidates: Option<Vec<Text>>,
}

#[derive(Serialize, Deserialize)]
struct RoutingChoice {
    selected: Option<Text>,
    rationale: Option<JsonObject>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Routed")]
pub(super) struct RouteResponse {
    selected: Text,
    decision_artefact: Text,
    rationale: JsonObject,
}

impl Handler for TaskRoute {
    type Response = RouteResponse;

    fn run(self, context: &mut Context) -> HandlerResult<RouteResponse> {
        let mut task = context.load_task(&self.task_id)?;
        let Some(candidates) = self.candidates.filter(|candidates| !candidates.is_empty()) else {
            return reject_call(ErrorCode::ROUTING_CANDIDATES_EMPTY, "candidates array was empty");
        };
        // Otherwise any agent could take over an approval that was given to another.
        let may_reassign = task.assignee == *context.sender_uri()
            || context.sender_is_person()
            || context.sender_is_admin();
        let message =
            "A task with a review can be routed only by its assignee, a person or an admin";
        context.reject_if(
            task.review.is_some() && !may_reassign,
            ErrorCode::NOT_AUTHORISED,
            message,
        )?;
        let hints = RoutingHints::from_task(&task, None);
        let choice = match call_routing_hook(context, Hook::RoutingPolicy, &task, &candidates)? {
            Some(choice) => choice,
            None => select_first_eligible(context, &candidates, &hints)?,
        };
        let rationale = choice.rationale.unwrap_or_default();
        let Some(member) =
            choice.selected.map(|uri| context.find_member(&uri)).transpose()?.flatten()
        else {
            return reject_call(
                ErrorCode::ROUTING_NO_ELIGIBLE_ASSIGNEE,
                "No candidate is a workspace member who is not paused",
            );
        };
        let selected = member.uri.clone();
        if member.paused {
            return reject_call(
                ErrorCode::CONTROL_WORKSPACE_PAUSED,
                format!("Assignee {selected} is paused"),
            );
        }
        check_transfer(context, &task, &selected)?;
        task.reassign(&selected, context.sender_uri());
        task.transition_to(
            task.state,
            &COORDINATOR,
            context.now(),
            Some(format_compact!("routed to {selected}")),
        );
        let alternatives = rationale
            .get("alternatives_considered")
            .map_or_else(|| Json::from_value(&[(); 0]), Ok)?;
        let extra = object! { "alternatives_considered": alternatives }?;
        let decision_artefact = record_route_decision(
            context,
            &task,
            &hints,
            Json::string(&selected),
            &rationale,
            extra,
        )?;
        context.save_task(task);
        Ok(RouteResponse { selected, decision_artefact, rationale })
    }
}

fn select_first_eligible(
    context: &Context,
    candidates: &[Text],
    hints: &RoutingHints,
) -> HandlerResult<RoutingChoice> {
    let (mut selected, mut alternatives) = (None, Vec::new());
    for candidate in candidates {
        let reason = match context.find_member(candidate)? {
            None => continue,
            Some(member) if member.paused => "paused",
            Some(_) if selected.is_some() => "not first eligible",
            Some(_) => {
                selected = Some(candidate.clone());
                continue;
            }
        };
        alternatives.push(object! { "candidate": candidate, "reason_excluded": reason }?);
    }
    let rationale = object! {
        "policy_id": "default",
        "hints_used": hints.names(),
        "summary": "default policy: first eligible candidate",
        "alternatives_considered": alternatives,
    }?;
    Ok(RoutingChoice { selected, rationale: rationale.try_into().ok() })
}

/// Recommends a review depth for a task's output. It never removes a required review.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ReviewDepth {
    task_id: Text,
    /// Merged over the task's `routing_hints`.
    artefact_routing_hints: Option<JsonObject>,
}

#[derive(Serialize, Deserialize)]
struct DepthRecommendation {
    depth: Option<Text>,
    sampling_probability: Option<Json>,
    rationale: Option<JsonObject>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "DepthChosen")]
pub(super) struct ReviewDepthResponse {
    /// `skip`, `spot_check` or `full`.
    depth: Text,
    sampling_probability: Option<Json>,
    decision_artefact: Text,
    rationale: Json,
}

impl Handler for ReviewDepth {
    type Response = ReviewDepthResponse;

    fn run(self, context: &mut Context) -> HandlerResult<ReviewDepthResponse> {
        let task = context.load_task(&self.task_id)?;
        let hints = RoutingHints::from_task(&task, self.artefact_routing_hints.as_ref());
        if hints.0.is_empty() {
            return reject_call(
                ErrorCode::ROUTING_DEPTH_NOT_APPLICABLE,
                "No routing_hints to consult",
            );
        }
        let recommendation =
            match call_routing_hook(context, Hook::ReviewDepthPolicy, &task, &hints.0)? {
                Some(recommendation) => recommendation,
                None => compute_default_depth(&hints)?,
            };
        let (depth, justification) = (
            recommendation.depth.unwrap_or("full".into()),
            recommendation.rationale.unwrap_or_default(),
        );
        let rationale = object! {
            "policy_id": justification.get_text("policy_id").unwrap_or("operator".into()),
            "summary": justification.get_text("summary").unwrap_or("operator policy".into()),
            "hints_used": hints.names(),
        }?;
        let sampling_probability = recommendation.sampling_probability;
        let extra = object! { "sampling_probability": sampling_probability }?;
        let decision_artefact =
            record_route_decision(context, &task, &hints, Json::string(&depth), &rationale, extra)?;
        Ok(ReviewDepthResponse { depth, sampling_probability, decision_artefact, rationale })
    }
}

fn compute_default_depth(hints: &RoutingHints) -> HandlerResult<DepthRecommendation> {
    let (depth, sample, summary) = match (hints.criticality(), hints.confidence()) {
        (3, _) => ("full", None, "criticality=critical: full review"),
        (2, ..0.7) => ("full", None, "criticality=high and confidence<0.7: full review"),
        (0, 0.95..) => ("skip", None, "very low criticality + very high confidence: skip"),
        (0 | 1, 0.85..) => {
            ("spot_check", Some(0.1), "low criticality + high confidence: 10% sample")
        }
        _ => ("spot_check", Some(0.25), "default mid-confidence: 25% sample"),
    };
    Ok(DepthRecommendation {
        depth: Some(depth.into()),
        sampling_probability: sample.as_ref().map(Json::from_value).transpose()?,
        rationale: object! { "policy_id": "default", "summary": summary }?.try_into().ok(),
    })
}

/// Recommends whether to escalate a task, and to whom. It does not change the task.
#[derive(Deserialize, JsonSchema)]
pub(super) struct AutoEscalate {
    task_id: Text,
    default_escalation_target: Option<Text>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "EscalationAdvice")]
pub(super) struct EscalationRecommendation {
    #[serde(default)]
    escalate: bool,
    to: Option<Text>,
    triggered_rule: Option<Json>,
    #[serde(skip_deserializing)]
    decision_artefact: Option<Text>,
}

impl Handler for AutoEscalate {
    type Response = EscalationRecommendation;

    fn run(self, context: &mut Context) -> HandlerResult<EscalationRecommendation> {
        let task = context.load_task(&self.task_id)?;
        let hints = RoutingHints::from_task(&task, None);
        let EscalationRecommendation { escalate, to, triggered_rule, .. } =
            match call_routing_hook(context, Hook::EscalationPolicy, &task, &hints.0)? {
                Some(recommendation) => recommendation,
                None => compute_default_escalation(&hints, self.default_escalation_target)?,
            };
        let (to, rule) = (
            filter_non_empty(to).filter(|_| escalate),
            triggered_rule.unwrap_or(Json::EMPTY_OBJECT),
        );
        let is_valid_group = |uri: &Text| {
            is_group(uri)
                && check_addressed_groups(context, "to", std::slice::from_ref(uri)).is_ok()
        };
        match &to {
            Some(to) if is_valid_group(to) || context.find_member(to)?.is_some() => {
                context
                    .notifications
                    .push((Hook::OnAutoEscalate, vec![Json::from_value(&task)?, Json::string(to)]));
            }
            _ if escalate => {
                return reject_call(
                    ErrorCode::ROUTING_ESC_TARGET_UNAVAILABLE,
                    "Escalation triggered, but its target is not a member or a group",
                );
            }
            _ => {}
        }
        let (outcome, extra) =
            (object! { "escalate": escalate, "to": to }?, object! { "escalation_target": to }?);
        let decision_artefact =
            Some(record_route_decision(context, &task, &hints, outcome, &rule, extra)?);
        Ok(EscalationRecommendation {
            escalate,
            to,
            triggered_rule: escalate.then_some(rule),
            decision_artefact,
        })
    }
}

fn compute_default_escalation(
    hints: &RoutingHints,
    to: Option<Text>,
) -> HandlerResult<EscalationRecommendation> {
    let rule = object! {
        "rule_id": "default-auto-esc",
        "summary": "criticality=critical OR (criticality>=high AND confidence<0.6)",
        "hints_used": ["criticality", "confidence"],
    }?;
    let escalate = matches!((hints.criticality(), hints.confidence()), (3, _) | (2, ..0.6));
    Ok(EscalationRecommendation {
        escalate,
        to,
        triggered_rule: Some(rule),
        decision_artefact: None,
    })
}
