//! Progress bars.

use indicatif::{ProgressBar, ProgressStyle};

/// Draws on stderr, and only if that is a terminal.
pub fn create_progress_bar(total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {percent}% {eta}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(total).with_style(style).with_finish(indicatif::ProgressFinish::AndClear)
}

pub fn track_progress(bar: &ProgressBar) -> impl FnMut(u64, u64) {
    |position, total| {
        bar.set_length(total);
        bar.set_position(position);
    }
}
