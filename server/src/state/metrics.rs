//! Prometheus metrics. No label names a workspace or a member.

use chap_core::{ErrorCode, Json, RpcError};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub(crate) struct Metrics {
    registry: Registry,
    calls: Family<[(&'static str, &'static str); 2], Counter>,
    responses: Family<[(&'static str, u16); 1], Counter>,
    request_seconds: Histogram,
    open_waits: Gauge,
    pub webhook_failures: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        let (calls, responses, open_waits, webhook_failures) = Default::default();
        let request_seconds = Histogram::new(exponential_buckets(0.000_25, 4.0, 10));
        let mut metrics = Self {
            registry: Registry::with_prefix("chap"),
            calls,
            responses,
            request_seconds,
            open_waits,
            webhook_failures,
        };
        let registry = &mut metrics.registry;
        registry.register("calls", "Calls by method and outcome", metrics.calls.clone());
        registry.register("http_responses", "HTTP responses by status", metrics.responses.clone());
        registry.register(
            "http_request_seconds",
            "Request latency, including waits",
            metrics.request_seconds.clone(),
        );
        registry.register("open_waits", "Long polls in progress", metrics.open_waits.clone());
        registry.register(
            "webhook_failures",
            "Failed webhook deliveries, which are retried",
            metrics.webhook_failures.clone(),
        );
        metrics
    }
}

impl Metrics {
    pub fn record_call(&self, method: &'static str, outcome: &Result<Json, RpcError>) {
        let outcome = match outcome.as_ref().map_err(|error| error.code) {
            Ok(_) => "accepted",
            Err(ErrorCode::INTERNAL | ErrorCode::UNAVAILABLE) => "failed",
            Err(_) => "refused",
        };
        self.calls.get_or_create(&[("method", method), ("outcome", outcome)]).inc();
    }

    pub fn record_response(&self, status: u16, request_seconds: f64) {
        self.responses.get_or_create(&[("status", status)]).inc();
        self.request_seconds.observe(request_seconds);
    }

    /// Encodes every metric in the OpenMetrics text format.
    pub fn encode_text(&self, open_wait_count: usize) -> Result<String, std::fmt::Error> {
        self.open_waits.set(open_wait_count as i64);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)?;
        Ok(text)
    }
}
