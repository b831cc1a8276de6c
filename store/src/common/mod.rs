//! Code that both backends share.

pub(crate) mod cache;
pub(crate) mod codec;
pub(crate) mod fork;
pub(crate) mod format;
pub(crate) mod options;
pub(crate) mod overlay;
pub(crate) mod pending;
