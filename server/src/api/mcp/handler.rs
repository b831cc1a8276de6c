//! The MCP server that exposes CHAP as tools.

use std::sync::Arc;

use axum::http::request::Parts;
use chap_core::methods::METHODS;
use chap_core::{Json, RpcError, object};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::errors::{build_cancelled_error, build_unknown_tool_error};
use super::tools;
use crate::http::agent::{Agent, MAX_WAIT};
use crate::http::sdk_json::{from_canonical_json, to_canonical_json};

const METHOD_PREFIX: &str = "chap.";
const INSTRUCTIONS: &str = "Use these tools to get a person's sign-off before you act. Call request_approval with exactly \
    what you will do. Once it is approved, call claim_approval, do what that returns (a reviewer may have edited it), \
    and call report_result. A pending answer is not a refusal: call wait_for_decision again.";

/// Serves the sign-off tools, or one tool per method.
#[derive(Clone)]
pub(super) struct ToolServer {
    /// Set on stdio. Over HTTP, the agent is in each request's extensions.
    agent: Option<Agent>,
    tools: Arc<[Tool]>,
}

impl ToolServer {
    pub fn new(agent: Option<Agent>, all_methods: bool) -> Self {
        let methods = METHODS.iter().map(|method| {
            tools::build_tool(
                format!("{METHOD_PREFIX}{}", method.name),
                method.params_schema,
                !method.writes,
            )
        });
        Self {
            agent,
            tools: if all_methods { methods.collect() } else { tools::list_tools().collect() },
        }
    }
}

impl ServerHandler for ToolServer {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build());
        info.server_info = Implementation::new("chap", env!("CARGO_PKG_VERSION"));
        info.instructions = self.get_tool("request_approval").map(|_| INSTRUCTIONS.into());
        info
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        self.tools.iter().find(|tool| tool.name == name).cloned()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.to_vec()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        self.get_tool(&call.name).ok_or_else(|| build_unknown_tool_error(&call.name))?;
        let agent =
            self.agent.as_ref().or_else(|| context.extensions.get::<Parts>()?.extensions.get());
        let agent =
            agent.ok_or_else(|| ErrorData::internal_error("The request has no agent", None))?;
        let outcome = async {
            let arguments = to_canonical_json(&call.arguments.unwrap_or_default())?;
            match call.name.strip_prefix(METHOD_PREFIX) {
                Some(method) => agent.call_by_name(method, arguments, MAX_WAIT).await,
                None => tools::call_tool(agent, &call.name, &arguments).await,
            }
        };
        let outcome =
            context.ct.run_until_cancelled(outcome).await.ok_or_else(build_cancelled_error)?;
        Ok(to_tool_result(outcome)
            .map_err(|error| ErrorData::internal_error(error.message, None))?
            .into())
    }
}

/// A CHAP error becomes a tool result, so that the model can read it and correct its call.
fn to_tool_result(outcome: Result<Json, RpcError>) -> Result<CallToolResult, RpcError> {
    Ok(match outcome {
        Ok(result) => CallToolResult::structured(from_canonical_json(&result)?),
        Err(error) => {
            CallToolResult::structured_error(from_canonical_json(&object! { "error": error }?)?)
        }
    })
}
