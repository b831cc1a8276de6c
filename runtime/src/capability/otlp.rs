//! A session as an OpenTelemetry trace, in OTLP's JSON encoding: one span for each invocation.

use chap_core::{Digest, Json, Text};
use reqwest::Url;
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};

use crate::platform::http::{parse_http_url, send_blocking};

const SPAN_KIND_INTERNAL: u8 = 1;

fn derive_hex_id(text: &str, digit_count: usize) -> String {
    Digest::from_data(text).hex().chars().take(digit_count).collect()
}

fn encode_attribute(name: &str, value: &Json) -> Value {
    let value = match (value.deserialize::<i64>(), value.deserialize::<bool>()) {
        (Ok(number), _) => json!({ "intValue": number.to_string() }),
        (_, Ok(flag)) => json!({ "boolValue": flag }),
        _ => json!({ "stringValue": value.text().unwrap_or(value.as_str().into()) }),
    };
    json!({ "key": name, "value": value })
}

fn encode_attributes<K: AsRef<str>>(members: impl Iterator<Item = (K, Json)>) -> Vec<Value> {
    members
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| encode_attribute(&format!("chp.{}", name.as_ref()), &value))
        .collect()
}

fn get_unix_nanos(event: &Json) -> String {
    chap_core::primitives::parse_nanoseconds(&event.get_text("timestamp").unwrap_or_default())
        .unwrap_or_default()
        .to_string()
}

fn build_span(correlation_id: &str, invocation_id: &str, events: &[&Json]) -> Option<Value> {
    let (first, last) = (events.first()?, events.last()?);
    let find_latest = |name: &str| {
        events.iter().rev().find_map(|event| event.get(name).filter(|value| !value.is_null()))
    };
    let status = match find_latest("outcome")
        .and_then(|outcome| outcome.deserialize::<Text>().ok())
        .as_deref()
    {
        Some("success") => json!({ "code": 1 }),
        Some("failure" | "denied") => {
            json!({ "code": 2, "message": find_latest("error").or(find_latest("denial")).and_then(|cause| cause.get_text("message")).unwrap_or_default() })
        }
        _ => json!({}),
    };
    let fields = ["capability_id", "capability_version", "host_id", "invocation_id", "outcome"]
        .into_iter()
        .filter_map(|name| Some((name, find_latest(name)?)));
    let fields = fields
        .chain([("correlation_id", Json::string(correlation_id))])
        .chain(find_latest("denial").and_then(|denial| Some(("denial.code", denial.get("code")?))));
    let encode_event = |event: &&Json| json!({ "timeUnixNano": get_unix_nanos(event), "name": event.get_text("event_type"), "attributes": encode_attributes(event.get("payload").unwrap_or_default().members()) });
    let parent =
        first.get("correlation").and_then(|correlation| correlation.get_text("causation_id"));
    Some(json!({
        "traceId": derive_hex_id(correlation_id, 32), "spanId": derive_hex_id(invocation_id, 16), "parentSpanId": parent.map(|parent| derive_hex_id(&parent, 16)).unwrap_or_default(),
        "name": first.get_text("capability_id"), "kind": SPAN_KIND_INTERNAL, "startTimeUnixNano": get_unix_nanos(first), "endTimeUnixNano": get_unix_nanos(last),
        "attributes": encode_attributes(fields), "events": events.iter().map(encode_event).collect::<Vec<_>>(), "status": status,
    }))
}

/// Returns the OTLP export request and its span count.
pub fn build_trace(correlation_id: &str, events: &[Json]) -> (Value, usize) {
    let mut by_invocation: Vec<_> = events
        .iter()
        .map(|event| (event.get_text("invocation_id").unwrap_or_default(), event))
        .collect();
    by_invocation.sort_by(|left, right| left.0.cmp(&right.0));
    let groups = by_invocation.chunk_by(|left, right| left.0 == right.0);
    let mut spans: Vec<_> = groups
        .filter_map(|group| {
            build_span(
                correlation_id,
                &group.first()?.0,
                &group.iter().map(|(_, event)| *event).collect::<Vec<_>>(),
            )
        })
        .collect();
    spans.sort_by_cached_key(|span| span.get("startTimeUnixNano").map(Value::to_string));
    let (service, span_count) =
        (events.first().and_then(|first| first.get("host_id")).unwrap_or_default(), spans.len());
    let scope = json!({ "scope": { "name": "chap", "version": env!("CARGO_PKG_VERSION") }, "spans": spans });
    (
        json!({ "resourceSpans": [{ "resource": { "attributes": [encode_attribute("service.name", &service)] }, "scopeSpans": [scope] }] }),
        span_count,
    )
}

/// A URL with no path gets the standard `/v1/traces`.
pub fn parse_endpoint(text: &str) -> Result<Url, String> {
    let mut url = parse_http_url(text)?;
    if url.path() == "/" {
        url.set_path("/v1/traces");
    }
    Ok(url)
}

/// Returns the collector's HTTP status.
pub fn send_trace(endpoint: &Url, request: &Value) -> Result<u16, String> {
    let status = send_blocking(endpoint, |http, url| {
        http.post(url).header(CONTENT_TYPE, "application/json").body(request.to_string())
    })?
    .status;
    if status.is_success() {
        Ok(status.as_u16())
    } else {
        Err(format!("the collector returned HTTP {status}"))
    }
}
