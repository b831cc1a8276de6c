//! `chap_coordinator._native`: converts values and errors between Python and the runtime.

mod client;
mod errors;
mod from_python;
mod functions;
mod gate;
mod host;
mod to_python;
mod views;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::client::{Client, Store, WaitHandle, create_embedded_client, create_remote_client};
    #[pymodule_export]
    use crate::functions::{
        apply_patch, canonicalize, compute_sha256, create_signing_jwk, derive_public_key, diff,
        is_secret_name, list_error_codes, list_method_names, plan_edit, sign_bytes, sign_envelope,
        to_json_value, verify_file, verify_signature,
    };
    #[pymodule_export]
    use crate::gate::{Gate, Recorder};
    #[pymodule_export]
    use crate::host::{Execution, Host};
    #[pymodule_export]
    use crate::views::EmbeddedCoordinator;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        // Windows cannot fork.
        let Ok(register) = module.py().import("os")?.getattr("register_at_fork") else {
            return Ok(());
        };
        let hooks = pyo3::types::PyDict::new(module.py());
        hooks.set_item("before", wrap_pyfunction!(crate::functions::before_fork, module)?)?;
        for hook_name in ["after_in_parent", "after_in_child"] {
            hooks.set_item(hook_name, wrap_pyfunction!(crate::functions::after_fork, module)?)?;
        }
        register.call((), Some(&hooks)).map(drop)
    }

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
