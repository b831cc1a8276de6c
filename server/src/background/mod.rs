//! Background work: logging lapses, delivering webhooks and anchoring checkpoints.

mod anchors;
mod webhooks;
pub mod worker;
