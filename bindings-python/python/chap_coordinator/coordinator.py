"""A coordinator that runs inside this process."""

from __future__ import annotations

import dataclasses
import json
import logging
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from . import _native
from ._client import Client, Envelope
from ._state.views import Workspace, WorkspacesView
from ._values import to_json_value
from .errors import StoreError
from .ids import IdFactory
from .options import AuditListener, CoordinatorOptions
from .types import AuditEntry, Task

__all__ = ["AuditListener", "Coordinator", "CoordinatorOptions"]

_logger = logging.getLogger("chap_coordinator")
_Self = TypeVar("_Self", bound="Coordinator")

_TASK_HOOKS = ("routing_policy", "review_depth_policy", "escalation_policy", "on_auto_escalate")
_HOOKS = (*_TASK_HOOKS, "verify_oidc_token", "verify_vc", "scitt_submitter", "verify_scitt_receipt")
_CALLBACKS = (*_HOOKS, "on_audit", "on_store_error")
_SERVICES = ("checkpoint_key", "oidc", "credentials", "scitt")


class Coordinator(Client):
    """Keywords are the fields of `CoordinatorOptions`, and override `options`.

    Any number of threads may share one.
    """

    def __init__(self, options: CoordinatorOptions | None = None, **keywords: Any) -> None:
        if not isinstance(options, CoordinatorOptions | None):
            raise TypeError(
                f"options must be a CoordinatorOptions, not {type(options).__name__}; "
                "a store goes in store="
            )
        self._options = options = (options or CoordinatorOptions())._freeze(**keywords)
        _check_options(options)
        self._native, self._embedded = _native.create_embedded_client(
            options.store,
            _get_native_options(options),
            [name for name in _HOOKS if getattr(options, name) is not None],
            _wrap_weakly(self._call_hook),
        )
        self.ids = IdFactory._from_coordinator(self._embedded)
        self._listeners: list[AuditListener] = []
        self._listener_lock = threading.Lock()
        if options.on_audit is not None:
            self.add_audit_listener(options.on_audit)
        if options.on_store_error is not None:
            self._report_store_errors(options.on_store_error)

    @property
    def options(self) -> CoordinatorOptions:
        return self._options

    @property
    def workspaces(self) -> Mapping[str, Workspace]:
        """Read-only views of the store, by name."""
        return WorkspacesView(self._embedded)

    def get_workspace(self, workspace_id: str) -> Workspace | None:
        return self.workspaces.get(workspace_id)

    def add_audit_listener(self, fn: AuditListener) -> None:
        """Call `fn(workspace, entry)` for each entry that this coordinator commits."""
        with self._listener_lock:
            if not self._listeners:
                self._embedded.add_listener(_wrap_weakly(self._notify_listeners))
            self._listeners.append(fn)

    def now_iso(self) -> str:
        """The coordinator's time. Reading a deterministic clock moves it."""
        return self._embedded.get_time()

    def check_whisper_lapses(
        self, workspace_id: str, now: str | None = None
    ) -> list[dict[str, Any]]:
        """Lapse the whispers that are due by `now`, and return the notices that were logged.

        This needs no timer: every call applies the deadlines that have passed.
        """
        if workspace_id not in self.workspaces:
            return []
        return self._embedded.lapse_whispers(workspace_id, now)

    def close(self) -> None:
        """Close the store, for every coordinator that was given the same object."""
        if self._options.store is not None:
            self._options.store.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _call_hook(self, name: str, arguments: list[Any]) -> Any:
        try:
            if name in _TASK_HOOKS:
                arguments[0] = Task._from_json(arguments[0])
            hook_result = getattr(self._options, name)(*arguments)
            return None if name == "on_auto_escalate" else to_json_value(hook_result)
        except Exception:
            _logger.exception("The %s callback failed", name)
            raise

    def _notify_listeners(self, workspace: str, stored: dict[str, Any]) -> None:
        entry = AuditEntry._from_json(stored)
        for listener in tuple(self._listeners):
            try:
                listener(workspace, entry)
            except Exception:
                _logger.exception(
                    "An audit listener failed at entry %d of %s", entry.seq, workspace
                )

    def _report_store_errors(self, report: Callable[[Exception, dict[str, Any]], object]) -> None:
        """Wraps only this instance's methods, so that other coordinators have no overhead."""
        send, send_batch = self.dispatch, self.dispatch_batch

        def dispatch(envelope: Envelope) -> dict[str, Any]:
            response = send(envelope)
            _report_first_failure(report, [envelope], [response])
            return response

        def dispatch_batch(envelopes: Sequence[Envelope]) -> list[dict[str, Any]]:
            responses = send_batch(envelopes)
            _report_first_failure(report, envelopes, responses)
            return responses

        vars(self).update(dispatch=dispatch, dispatch_batch=dispatch_batch)


def _check_options(options: CoordinatorOptions) -> None:
    if not isinstance(options.store, _native.Store | None):
        raise TypeError(
            f"store must be a SqliteStore or a MemoryStore, not {type(options.store).__name__}. "
            "Custom stores are not supported: `chap import` moves their data, and an audit "
            "listener can copy entries elsewhere."
        )
    for name in _CALLBACKS:
        callback = getattr(options, name)
        if callback is not None and not callable(callback):
            raise TypeError(f"{name} must be callable, not {type(callback).__name__}")


def _get_native_options(options: CoordinatorOptions) -> dict[str, Any]:
    names = (field.name for field in dataclasses.fields(CoordinatorOptions))
    values = {name: getattr(options, name) for name in names if name not in (*_CALLBACKS, "store")}
    if options.checkpoint_key is not None:
        values["checkpoint_key"] = os.path.abspath(options.checkpoint_key)
    return {
        name: value for name, value in values.items() if value is not None or name not in _SERVICES
    }


def _wrap_weakly(method: Callable[..., Any]) -> Callable[..., Any]:
    """The garbage collector cannot free a reference cycle through a native object."""
    reference = weakref.WeakMethod(method)

    def call_method(*arguments: Any) -> Any:
        bound_method = reference()
        if bound_method is None:
            raise ReferenceError("the Coordinator that had this callback no longer exists")
        return bound_method(*arguments)

    return call_method


def _report_first_failure(
    report: Callable[[Exception, dict[str, Any]], object],
    envelopes: Sequence[Envelope],
    responses: list[dict[str, Any]],
) -> None:
    for envelope, response in zip(envelopes, responses, strict=False):
        data = response.get("error", {}).get("data")
        if isinstance(data, dict) and data.get("reason") == "store":
            call = json.loads(envelope) if isinstance(envelope, str | bytes) else envelope
            workspace = (call.get("params") or {}).get("workspace")
            try:
                report(StoreError(response["error"]["message"]), {"id": workspace})
            except Exception:
                _logger.exception("The on_store_error callback failed")
            return
