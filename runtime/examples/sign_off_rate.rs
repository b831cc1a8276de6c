//! Measures sign-offs per second with text in and out, and a baseline that only parses and hashes
//! each call.
//!
//! Arguments: the duration in seconds, and the sign-offs per coordinator. Standard input has one
//! call per line: the setup, an empty line, then a sign-off in which `TASK_ID` is a placeholder for
//! the id that its first call returns.

use std::error::Error;
use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chap_core::{Digest, Options};
use chap_runtime::{Client, LocalClient};
use serde::de::IgnoredAny;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TASK_ID_PLACEHOLDER: &str = "TASK_ID";
const SAMPLE_TASK_ID: &str = "tsk_00000000000000000000000000";

type BenchResult<T> = Result<T, Box<dyn Error>>;

/// Returns steps per second, in rounds of `round_size` steps. Each round calls `prepare`, which is
/// not timed.
fn measure_rate<Step>(
    duration: Duration,
    round_size: u32,
    prepare: impl Fn() -> BenchResult<Step>,
) -> BenchResult<f64>
where
    Step: FnMut() -> BenchResult<()>,
{
    let round = || {
        let (mut step, start) = (prepare()?, Instant::now());
        (0..round_size).try_for_each(|_| step()).map(|()| start.elapsed())
    };
    let (_warm_up, mut elapsed, mut step_count) = (round()?, Duration::ZERO, 0);
    while elapsed < duration {
        (elapsed, step_count) = (elapsed + round()?, step_count + round_size);
    }
    Ok(f64::from(step_count) / elapsed.as_secs_f64())
}

fn require_success(response: String) -> BenchResult<String> {
    if response.starts_with(r#"{"error""#) { Err(response.into()) } else { Ok(response) }
}

/// Returns a closure that runs one sign-off on a new coordinator.
fn prepare_sign_off(setup: &str, sign_off: &str) -> BenchResult<impl FnMut() -> BenchResult<()>> {
    let coordinator: Arc<dyn Client> = LocalClient::in_memory(Options::default());
    setup
        .lines()
        .try_for_each(|call| require_success(coordinator.dispatch_text(call)).map(drop))?;
    let (create, later_calls) =
        sign_off.split_once('\n').ok_or("a sign-off must have several calls")?;
    let later_calls: Option<Vec<_>> =
        later_calls.lines().map(|call| call.split_once(TASK_ID_PLACEHOLDER)).collect();
    let (later_calls, mut call) =
        (later_calls.ok_or("each call after the first must contain TASK_ID")?, String::new());
    Ok(move || {
        let created = require_success(coordinator.dispatch_text(create))?;
        let end = created.len() - r#""}}"#.len();
        let id = created.get(end - SAMPLE_TASK_ID.len()..end).unwrap_or_default();
        later_calls.iter().try_for_each(|(before, after)| {
            call.clear();
            call.extend([before, id, after]);
            require_success(coordinator.dispatch_text(&call)).map(drop)
        })
    })
}

fn main() -> BenchResult<()> {
    let [_, seconds, round_size] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: sign_off_rate SECONDS SIZE < CALLS".into());
    };
    let (duration, round_size) =
        (Duration::from_secs_f64(seconds.parse()?) / 2, round_size.parse()?);
    let input = std::io::read_to_string(std::io::stdin())?;
    let (setup, sign_off) = input.split_once("\n\n").ok_or("no empty line follows the setup")?;

    let calls: Vec<_> =
        sign_off.lines().map(|call| call.replace(TASK_ID_PLACEHOLDER, SAMPLE_TASK_ID)).collect();
    let check_and_hash = |call: &String| {
        serde_json::from_str::<IgnoredAny>(black_box(call))
            .map(|_| _ = black_box(Digest::from_data(call)))
    };
    let sign_off_rate = measure_rate(duration, round_size, || prepare_sign_off(setup, sign_off))?;
    let baseline_rate = measure_rate(duration, round_size, || {
        Ok(|| Ok(calls.iter().try_for_each(check_and_hash)?))
    })?;
    println!("{}", serde_json::json!({ "rate": sign_off_rate, "floor": baseline_rate }));
    Ok(())
}
