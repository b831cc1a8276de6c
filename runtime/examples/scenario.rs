//! Sends each line of a file to a deterministic coordinator in memory, and prints each response.

use std::sync::Arc;

use chap_core::Options;
use chap_runtime::{Client, LocalClient};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: scenario FILE")?;
    let options =
        Options { deterministic_ids: true, deterministic_clock: true, ..Options::default() };
    let coordinator: Arc<dyn Client> = LocalClient::in_memory(options);
    for call in std::fs::read_to_string(path)?.lines() {
        println!("{}", coordinator.dispatch_text(call));
    }
    Ok(())
}
