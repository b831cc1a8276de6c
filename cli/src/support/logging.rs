//! Structured logging to stderr.

use tracing::Level;

pub fn init_logging(level: Level) {
    use tracing_subscriber::prelude::*;
    let filter = tracing_subscriber::filter::Targets::new()
        .with_target("chap", level)
        .with_default(Level::ERROR);
    let json_layer =
        tracing_subscriber::fmt::layer().json().flatten_event(true).with_writer(std::io::stderr);
    // Fails only if a subscriber is already installed.
    let _ = tracing_subscriber::registry().with(json_layer).with(filter).try_init();
}
