//! Calls the application's hooks, which must run on their own JavaScript thread.

use std::cell::Cell;
use std::sync::mpsc;
use std::thread::{self, ThreadId};

use chap_core::json::Limits;
use chap_core::{Hook, Json, object};
use napi::bindgen_prelude::{Function, FunctionRef};
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};
use napi::{Env, Status};

/// Takes `{"hook": name, "arguments": [...]}`, and returns the result as JSON text, or null if the hook failed.
pub type Trampoline<'env> = Function<'env, String, Option<String>>;

thread_local! {
    static CURRENT_ENV: Cell<Option<Env>> = const { Cell::new(None) };
}

/// Runs `operation`, during which hooks can be called directly.
pub fn run_on_js_thread<T>(env: &Env, operation: impl FnOnce() -> T) -> T {
    let previous_env = CURRENT_ENV.replace(Some(*env));
    let result = operation();
    CURRENT_ENV.set(previous_env);
    result
}

pub struct HookCaller {
    js_thread_id: ThreadId,
    direct: FunctionRef<String, Option<String>>,
    /// Weak, so that an idle coordinator does not keep the process alive.
    queued: ThreadsafeFunction<String, Option<String>, String, Status, false, true>,
}

impl HookCaller {
    pub fn new(trampoline: &Trampoline) -> napi::Result<Self> {
        let queued = trampoline.build_threadsafe_function().weak::<true>().build()?;
        Ok(Self { js_thread_id: thread::current().id(), direct: trampoline.create_ref()?, queued })
    }

    pub fn call_hook(&self, hook: Hook, arguments: &[Json]) -> Option<Json> {
        let request = object! { "hook": hook, "arguments": arguments }.ok()?.to_string();
        let hook_result = if thread::current().id() == self.js_thread_id {
            self.direct.borrow_back(&CURRENT_ENV.get()?).ok()?.call(request).ok()?
        } else {
            let (sender, receiver) = mpsc::channel();
            let deliver = move |hook_result: napi::Result<Option<String>>, _| {
                let _ = sender.send(hook_result.ok().flatten());
                Ok(())
            };
            self.queued.call_with_return_value(
                request,
                ThreadsafeFunctionCallMode::NonBlocking,
                deliver,
            );
            receiver.recv().ok()?
        };
        Json::parse(hook_result?, Limits::CALL).ok()
    }
}
