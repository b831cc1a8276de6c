//! Notifies other systems when a review is opened, decided or expired.

mod delivery;
mod event;
mod request;

pub(super) use delivery::{REQUEST_TIMEOUT, deliver_events, init_cursors};
