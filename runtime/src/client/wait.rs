//! The handle, timeout and status of a `task.wait`.

use chap_core::{Json, Reply, Text};
use std::time::Duration;

pub type WaitCallback = Box<dyn FnOnce(Reply) + Send>;

/// A pending wait. Dropping it cancels the wait without calling its callback.
pub struct WaitHandle(Option<Box<dyn FnOnce() + Send + Sync>>);

impl WaitHandle {
    pub const FINISHED: Self = Self(None);

    pub fn from_cancel_fn(cancel: impl FnOnce() + Send + Sync + 'static) -> Self {
        Self(Some(Box::new(cancel)))
    }
}

impl Drop for WaitHandle {
    fn drop(&mut self) {
        if let Some(cancel) = self.0.take() {
            cancel();
        }
    }
}

pub fn is_wait_call(envelope: &Json) -> bool {
    envelope.get("method").is_some_and(|method| method.as_str() == r#""task.wait""#)
}

const DEFAULT_WAIT_TIMEOUT: Duration = Duration::from_secs(30);

/// Returns the `timeout` in the `params` of a `task.wait`.
pub(crate) fn get_wait_timeout(params: &Json) -> Duration {
    let seconds = params.get("timeout").and_then(|seconds| seconds.deserialize().ok());
    seconds.map_or(DEFAULT_WAIT_TIMEOUT, |seconds| {
        Duration::try_from_secs_f64(seconds).unwrap_or_default()
    })
}

/// Returns the task id if `reply` reports a pending review.
pub(crate) fn get_pending_task_id(reply: &Reply) -> Option<Text> {
    let status = reply.outcome.as_ref().ok()?;
    status
        .get_text("task_id")
        .filter(|_| status.get_text("outcome").is_some_and(|outcome| outcome == "pending"))
}
