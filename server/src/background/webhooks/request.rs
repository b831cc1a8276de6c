//! Sends an event as an HTTP request, signed as Standard Webhooks specifies.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use chap_core::object;
use hmac::Mac;
use reqwest::header::CONTENT_TYPE;

use super::event::{Event, EventType};
use crate::state::settings::Webhook;

impl Webhook {
    pub(super) async fn send_event(
        &self,
        http: &reqwest::Client,
        event: &Event,
    ) -> Result<(), String> {
        let body = match self.is_slack {
            true => object! { "text": format_slack_text(event) },
            false => {
                object! { "type": event.event_type, "timestamp": event.timestamp, "data": event }
            }
        };
        let (body, sent_at) =
            (body.map_err(|error| error.to_string())?, chap_runtime::get_current_time().0 / 1000);
        let mut request = http.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        request = request.header("webhook-id", &event.id).header("webhook-timestamp", sent_at);
        if let Some(signer) = self.signer.clone() {
            let signature = signer
                .chain_update(format!("{}.{sent_at}.{body}", event.id))
                .finalize()
                .into_bytes();
            request = request
                .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature)));
        }
        let response = request
            .body(body.to_string())
            .send()
            .await
            .map_err(|error| error.without_url().to_string())?;
        if response.status().is_success() {
            Ok(())
        } else {
            Err(format!("the endpoint responded with {}", response.status()))
        }
    }
}

fn format_slack_text(event: &Event) -> String {
    // Slack escaping and code formatting keep an agent's text from producing a link or mention.
    let quote = |text: &str| {
        let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        format!("`{}`", escaped.replace(['`', '\n', '\r'], " "))
    };
    let (kind, assignee) = (quote(&event.kind), quote(&event.assignee));
    let summary = match (event.decision, event.event_type) {
        (Some(decision), _) => {
            format!("{} decided on {kind} from {assignee}: {decision}.", quote(&event.sender))
        }
        (None, EventType::Expired) => {
            format!("The review of {kind} from {assignee} expired undecided.")
        }
        (None, _) => format!("{assignee} asks for review of {kind}."),
    };
    format!("{summary} <{}|Open it>", event.url)
}
