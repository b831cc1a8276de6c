//! The interface to a coordinator, in this process or behind a server.

use std::sync::mpsc;
use std::time::Duration;

use chap_core::crypto::SigningKey;
use chap_core::json::Limits;
use chap_core::{ErrorCode, Json, Reply, RpcError};

use super::wait::{WaitCallback, WaitHandle, is_wait_call};

/// A member, and the key that signs that member's calls.
pub type Signer<'a> = (&'a str, &'a SigningKey);

pub trait Client: Send + Sync {
    /// Sends one call. A `task.wait` returns immediately; see [`Client::wait`].
    fn dispatch(&self, envelope: &Json) -> Reply;

    /// Sends calls as one atomic batch.
    fn dispatch_batch(&self, envelopes: &[Json], signer: Option<Signer<'_>>) -> Vec<Reply>;

    /// Sends a `task.wait`, and calls `callback` when the review ends or the timeout elapses. Waits
    /// share a thread, so `callback` must not block.
    fn wait(&self, envelope: &Json, callback: WaitCallback) -> WaitHandle;

    /// Whether `uri` is not a member and this client can join it. On a server, only an admin can.
    fn should_join(&self, _workspace: &str, _uri: &str) -> Result<bool, RpcError> {
        Ok(false)
    }

    /// Returns the call as this client would send it, so that it can be signed.
    fn prepare(&self, envelope: &Json) -> Result<Json, RpcError> {
        Ok(envelope.clone())
    }

    /// Reports a call that a binding could not parse, which also advances a deterministic clock.
    fn record_unparsable_call(&self) {}

    fn limits(&self) -> Limits {
        Limits::CALL
    }

    /// False if calls never block on disk or network I/O.
    fn is_blocking(&self) -> bool {
        true
    }
}

/// For bindings whose calls and responses are JSON text.
impl dyn Client {
    pub fn parse_call_text(&self, text: &str) -> Result<Json, Reply> {
        Json::parse_call(text.as_bytes(), self.limits())
            .inspect_err(|_| self.record_unparsable_call())
    }

    /// A `task.wait` blocks this thread.
    pub fn dispatch_text_to_reply(&self, text: &str) -> Reply {
        let reply = self.parse_call_text(text).and_then(|call| match is_wait_call(&call) {
            true => wait_blocking(self, &call, || Ok(())),
            false => Ok(self.dispatch(&call)),
        });
        reply.unwrap_or_else(|reply| reply)
    }

    pub fn dispatch_text(&self, text: &str) -> String {
        self.dispatch_text_to_reply(text).to_text()
    }

    /// Dispatches the calls as one atomic batch.
    pub fn dispatch_text_batch(&self, texts: &[String]) -> Vec<String> {
        let calls = chap_core::collect_batch_calls(
            texts.iter().map(|text| self.parse_call_text(text)).collect(),
        );
        let replies =
            calls.map_or_else(|replies| replies, |calls| self.dispatch_batch(&calls, None));
        replies.iter().map(Reply::to_text).collect()
    }
}

/// Blocks until the wait ends. `check_interrupt` is called every 100 ms, and its error cancels the
/// wait.
pub fn wait_blocking<E>(
    client: &dyn Client,
    envelope: &Json,
    mut check_interrupt: impl FnMut() -> Result<(), E>,
) -> Result<Reply, E> {
    let (sender, receiver) = mpsc::channel();
    let _wait_handle = client.wait(envelope, Box::new(move |reply| drop(sender.send(reply))));
    loop {
        match receiver.recv_timeout(Duration::from_millis(100)) {
            Ok(reply) => return Ok(reply),
            Err(mpsc::RecvTimeoutError::Timeout) => check_interrupt()?,
            Err(mpsc::RecvTimeoutError::Disconnected) => {
                return Ok(Reply::for_envelope(
                    envelope,
                    Err(ErrorCode::INTERNAL.with_message("The wait ended without a reply")),
                ));
            }
        }
    }
}
