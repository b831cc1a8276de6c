//! Times the gate for each artefact on standard input. See benches/jobs/gates.py.

use std::error::Error;
use std::time::Instant;

use chap_core::json::Limits;
use chap_core::{Json, Options, object};
use chap_runtime::{ClaimResult, Gate, GateOptions, LocalClient, ReviewOptions, Session};
use chap_store::IfMissing;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, store_location, workspace, agent, reviewer] = &Vec::from_iter(std::env::args())[..]
    else {
        return Err("usage: gate_times DB WORKSPACE AGENT REVIEWER < ARTEFACTS".into());
    };
    let local = LocalClient::new(
        chap_store::open_store(store_location, IfMissing::Create)?,
        Options::default(),
    );
    let reviewer_session = Session::new(local.clone(), workspace, reviewer);
    let (workspace, agent, reviewers) =
        (workspace.into(), agent.into(), Some(vec![reviewer.into()]));
    let gate = Gate::open(local, GateOptions { workspace, agent, reviewers, signing_key: None })?;
    let get_elapsed_ms = |start: Instant| start.elapsed().as_secs_f64() * 1000.0;

    for line in std::io::stdin().lines() {
        let (line, start) = (line?, Instant::now());
        let task_id =
            gate.request(&Json::parse(line, Limits::CALL)?, &ReviewOptions::from_kind("payment"))?;
        let request_ms = get_elapsed_ms(start);
        reviewer_session.call::<Json>("decide.approve", object! { "task_id": task_id })?;

        let start = Instant::now();
        let ClaimResult::Claimed(token) = gate.claim(&task_id)? else {
            return Err("the task has already run".into());
        };
        gate.record_success(&token, Ok(Json::string("paid")))?;
        let (run_ms, start) = (get_elapsed_ms(start), Instant::now());
        reviewer_session
            .call::<Json>("audit.read", object! { "filter": object! { "task_id": task_id }? })?;
        println!("{} {}", request_ms + run_ms, get_elapsed_ms(start));
    }
    Ok(())
}
