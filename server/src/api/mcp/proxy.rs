//! The proxy's client-facing side. It forwards everything except tool calls, which it gates.
#![expect(deprecated, reason = "clients before 2026-07-28 use logging and subscriptions")]

use std::sync::Arc;

use rmcp::model::{
    self, CallToolRequestParams, CallToolResponse, ClientRequest, PaginatedRequestParams,
    ServerCapabilities, ServerConfig, SubscriptionFilter,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;

use super::tool_gate::{ProxyRules, ToolGate};
use super::upstream::{UpstreamClient, map_upstream_error};
use crate::http::agent::Agent;

type ClientContext = RequestContext<RoleServer>;

pub(super) struct Proxy {
    upstream: UpstreamClient,
    gate: Arc<ToolGate>,
}

impl Proxy {
    pub fn new(agent: Agent, upstream: UpstreamClient, rules: ProxyRules) -> Self {
        Self { gate: Arc::new(ToolGate::new(agent, upstream.clone(), rules)), upstream }
    }
}

macro_rules! forward_list_requests {
    ($($method:ident: $request:ident -> $result:ident;)*) => {$(
        async fn $method(&self, params: Option<PaginatedRequestParams>, context: ClientContext) -> Result<model::$result, ErrorData> {
            let request = model::$request::with_param(params.unwrap_or_default());
            self.upstream.send_request(ClientRequest::$request(request), &context, true).await
        }
    )*};
}

macro_rules! forward_requests {
    ($($method:ident: $request:ident($params:ident) -> $result:ident => $response:ty, $wrap:expr;)*) => {$(
        async fn $method(&self, params: model::$params, context: ClientContext) -> Result<$response, ErrorData> {
            let request = ClientRequest::$request(model::$request::new(params));
            self.upstream.send_request::<model::$result>(request, &context, true).await.map($wrap)
        }
    )*};
}

impl ServerHandler for Proxy {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::default();
        if let Some(upstream_info) = self.upstream.server.peer_info() {
            // Extensions are omitted: one could run a tool without passing the gate.
            let ServerCapabilities { tools, prompts, resources, completions, logging, .. } =
                upstream_info.capabilities.clone();
            let capabilities = &mut info.capabilities;
            (
                capabilities.tools,
                capabilities.prompts,
                capabilities.resources,
                capabilities.completions,
                capabilities.logging,
            ) = (tools, prompts, resources, completions, logging);
            info.server_info = upstream_info.server_info.clone().unwrap_or(info.server_info);
            info.instructions.clone_from(&upstream_info.instructions);
        }
        info
    }

    forward_list_requests! {
        list_tools: ListToolsRequest -> ListToolsResult;
        list_prompts: ListPromptsRequest -> ListPromptsResult;
        list_resources: ListResourcesRequest -> ListResourcesResult;
        list_resource_templates: ListResourceTemplatesRequest -> ListResourceTemplatesResult;
    }

    forward_requests! {
        get_prompt: GetPromptRequest(GetPromptRequestParams) -> GetPromptResult => model::GetPromptResponse, Into::into;
        read_resource: ReadResourceRequest(ReadResourceRequestParams) -> ReadResourceResult => model::ReadResourceResponse, Into::into;
        complete: CompleteRequest(CompleteRequestParams) -> CompleteResult => model::CompleteResult, Into::into;
        subscribe: SubscribeRequest(SubscribeRequestParams) -> JsonObject => (), drop;
        unsubscribe: UnsubscribeRequest(UnsubscribeRequestParams) -> JsonObject => (), drop;
        set_level: SetLevelRequest(SetLevelRequestParams) -> JsonObject => (), drop;
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: ClientContext,
    ) -> Result<CallToolResponse, ErrorData> {
        self.gate.call_tool(call, context).await.map(Into::into)
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut notifications = self.upstream.subscribe_notifications();
        tokio::spawn(async move {
            while let Some(notification) = receive_notification(&mut notifications).await {
                context.peer.send_notification(notification).await.ok()?;
            }
            Some(())
        });
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let mut notifications = self.upstream.subscribe_notifications();
        for uri in subscription.accepted().resource_subscriptions.iter().flatten() {
            self.upstream
                .server
                .subscribe(model::SubscribeRequestParams::new(uri))
                .await
                .map_err(map_upstream_error)?;
        }
        let relay = async {
            while let Some(notification) = receive_notification(&mut notifications).await {
                // The sink rejects notifications that the client did not subscribe to.
                let _ = subscription.sink().send(notification).await;
            }
        };
        subscription.request_context().ct.run_until_cancelled(relay).await;
        Ok(())
    }
}

async fn receive_notification(
    notifications: &mut Receiver<model::ServerNotification>,
) -> Option<model::ServerNotification> {
    loop {
        match notifications.recv().await {
            Err(RecvError::Lagged(missed)) => {
                tracing::warn!(missed, "dropped upstream notifications because the client lags")
            }
            received => return received.ok(),
        }
    }
}
