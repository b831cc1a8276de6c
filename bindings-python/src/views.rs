//! Listeners and direct store reads, which only an embedded coordinator has.

use std::ops::ControlFlow;
use std::sync::Arc;

use chap_core::model::{Index, Kind};
use chap_core::storage::{ReadView, ScanRange};
use chap_core::{Json, RpcError, object};
use chap_runtime::LocalClient;
use pyo3::prelude::*;

use crate::errors::{to_coordinator_error, to_value_error};
use crate::to_python::{serialize_to_python, to_python};

#[pyclass(frozen, module = "chap_coordinator._native")]
pub struct EmbeddedCoordinator(pub Arc<LocalClient>);

impl EmbeddedCoordinator {
    fn read_view<'py>(
        &self,
        py: Python<'py>,
        workspace: &str,
        mut read: impl FnMut(&dyn ReadView) -> Result<Json, RpcError> + Send,
    ) -> PyResult<Bound<'py, PyAny>> {
        to_python(
            py,
            &py.detach(|| self.0.coordinator().inspect_workspace(workspace, |view, _| read(view)))
                .map_err(to_coordinator_error)?,
        )
    }
}

fn parse_kind(collection: &str) -> PyResult<Kind> {
    Kind::from_name(collection)
        .filter(|kind| *kind != Kind::MetadataRecord)
        .ok_or_else(|| to_value_error(format!("unknown collection {collection:?}")))
}

#[pymethods]
impl EmbeddedCoordinator {
    /// Calls `listener(workspace, entry)` after each commit.
    fn add_listener(&self, listener: Py<PyAny>) {
        self.0.coordinator().add_listener(move |workspace, entry| {
            Python::try_attach(|py| {
                if let Err(error) = serialize_to_python(py, entry)
                    .and_then(|entry| listener.call1(py, (workspace, entry)))
                {
                    error.write_unraisable(py, None);
                }
            });
        });
    }

    fn list_workspace_names<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        serialize_to_python(
            py,
            &py.detach(|| self.0.coordinator().store().list_workspaces())
                .map_err(to_coordinator_error)?,
        )
    }

    fn get_head<'py>(&self, py: Python<'py>, workspace: &str) -> PyResult<Bound<'py, PyAny>> {
        self.read_view(py, workspace, |view| {
            let head = view.head();
            Ok(object! { "length": head.length, "link": head.link, "tasks": head.task_count, "overrides": head.override_count }?)
        })
    }

    fn get_object<'py>(
        &self,
        py: Python<'py>,
        workspace: &str,
        collection: &str,
        id: &str,
    ) -> PyResult<Bound<'py, PyAny>> {
        let kind = parse_kind(collection)?;
        self.read_view(py, workspace, |view| {
            Ok(view
                .get_object(kind, id)?
                .map(|object| object.encode())
                .transpose()?
                .unwrap_or_default())
        })
    }

    fn list_ids<'py>(
        &self,
        py: Python<'py>,
        workspace: &str,
        collection: &str,
    ) -> PyResult<Bound<'py, PyAny>> {
        let list = Index::Objects.with_key(parse_kind(collection)?.name());
        self.read_view(py, workspace, |view| {
            Ok(Json::from_value(
                &view
                    .scan_index(&list, &ScanRange::ALL)?
                    .into_iter()
                    .map(|item| item.id)
                    .collect::<Vec<_>>(),
            )?)
        })
    }

    fn read_entries<'py>(
        &self,
        py: Python<'py>,
        workspace: &str,
        start: u64,
        stop: u64,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.read_view(py, workspace, |view| {
            let mut entries = Vec::new();
            view.scan_entries(start..stop, &mut |entry| {
                entries.push(entry);
                ControlFlow::Continue(())
            })?;
            Ok(Json::from_value(&entries)?)
        })
    }

    fn lapse_whispers<'py>(
        &self,
        py: Python<'py>,
        workspace: &str,
        cutoff: Option<&str>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let cutoff = cutoff.map(str::parse).transpose().map_err(to_value_error)?;
        serialize_to_python(
            py,
            &py.detach(|| self.0.coordinator().lapse_whispers(workspace, cutoff))
                .map_err(to_coordinator_error)?,
        )
    }

    fn get_time(&self) -> String {
        let coordinator = self.0.coordinator();
        coordinator.tick().unwrap_or_else(|| coordinator.now()).to_string()
    }

    fn generate_id(&self, prefix: &str) -> PyResult<String> {
        Ok(self.0.coordinator().generate_id(prefix).map_err(to_coordinator_error)?.into())
    }
}
