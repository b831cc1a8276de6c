//! The agent card, and the skills that it advertises.

use a2a::AgentCard;
use axum::extract::State;
use chap_core::engine::Method;
use chap_core::methods::METHODS;
use chap_core::protocol::Access;
use serde_json::json;

use crate::http::response::{HttpResult, build_json_response};
use crate::state::app::SharedState;

pub(super) const APPROVAL_SKILL: &str = "request_approval";

/// The methods that an agent's token may call.
pub(super) fn list_skill_methods() -> impl Iterator<Item = &'static Method> {
    let is_human_only = |method: &Method| {
        method.name.starts_with("decide.")
            || ["abstain.declare", "task.resolve"].contains(&method.name)
    };
    METHODS.iter().filter(move |method| {
        !matches!(method.access, Access::Admin | Access::Unregistered) && !is_human_only(method)
    })
}

pub(crate) async fn get_agent_card(State(app): State<SharedState>) -> HttpResult {
    let approval_skill = json!({
        "id": APPROVAL_SKILL, "name": "Request approval", "tags": ["approval"],
        "description": "Asks a person to approve, edit or reject an artefact. The task stays open until they decide, and its \
            artifact is what they approved. Send text, or a data part with artefact, kind, and optionally key and expires_in.",
        "examples": [r#"{"kind": "transfer", "artefact": {"amount": 500, "to": "acct-9"}}"#],
    });
    let methods = list_skill_methods().map(|method| {
        let schema = (method.params_schema)(&mut schemars::SchemaGenerator::default());
        let summary = schema.get("description").and_then(|text| text.as_str()).unwrap_or_default().replace('\n', " ");
        let description = format!(r#"{summary} Send a data part: {{"skill": "{}", "params": {{...}}}}."#, method.name);
        json!({ "id": method.name, "name": method.name, "description": description, "tags": ["chap", method.profile.unwrap_or("core")] })
    });
    let card = json!({
        "name": "CHAP",
        "description": "Human sign-off for agents, on a log that anyone can verify.",
        "version": env!("CARGO_PKG_VERSION"),
        "supportedInterfaces": [a2a::AgentInterface::new(format!("{}a2a", app.base_url), a2a::TRANSPORT_PROTOCOL_JSONRPC)],
        "capabilities": { "streaming": true, "pushNotifications": false },
        "defaultInputModes": ["application/json", "text/plain"],
        "defaultOutputModes": ["application/json", "text/plain"],
        "securitySchemes": { "token": { "httpAuthSecurityScheme": { "scheme": "Bearer", "description": "An agent's token, from chap token create" } } },
        "securityRequirements": [{ "schemes": { "token": { "list": [] } } }],
        "skills": std::iter::once(approval_skill).chain(methods).collect::<Vec<_>>(),
    });
    let validated =
        serde_json::from_value::<AgentCard>(card).and_then(|card| serde_json::to_string(&card));
    Ok(build_json_response(
        validated
            .map_err(|error| chap_core::ErrorCode::INTERNAL.with_message(error.to_string()))?,
    ))
}
