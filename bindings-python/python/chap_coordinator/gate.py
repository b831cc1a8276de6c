"""An agent asks, a person decides, and only what was approved runs, at most once."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeVar, overload

from . import _native
from ._arguments.callables import wrap_sync_action
from ._arguments.conversion import restore_result
from ._arguments.snapshot import Snapshot
from ._arguments.type_hints import get_parameter_types
from ._arguments.value_types import HINT_NAME, ValueTypes, list_value_types, restore_value_types
from ._client import Client
from ._execution import run_once, run_once_async, wait_async
from ._guard import GuardOptions, Key, guard_function
from ._values import to_encoded_value
from .errors import CoordinatorError, NoJsonForm
from .jsonrpc import E

Outcome = Literal["approved", "rejected", "revise", "abstained", "expired", "withdrawn", "pending"]
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclasses.dataclass(frozen=True)
class Standing:
    """A review's status. It authorises nothing; only `Review.run` runs the action."""

    task_id: str
    state: str
    outcome: Outcome
    decided_by: list[str]
    edited: bool
    reason: str | None = None
    artefact: Any = None
    artefact_digest: str | None = None
    claim: dict[str, Any] | None = None

    @property
    def approved(self) -> bool:
        return self.outcome == "approved"

    @classmethod
    def _from_json(cls, result: dict[str, Any]) -> Standing:
        return cls(**{name: result[name] for name in cls.__annotations__ if name in result})


class Gate:
    """Requests approvals for one agent in one workspace."""

    def __init__(
        self,
        coordinator: Client,
        *,
        workspace: str,
        agent: str,
        reviewers: Sequence[str] | str | None = None,
        signing_key: Mapping[str, Any] | None = None,
    ) -> None:
        """On an embedded coordinator, the agent and the reviewers are joined for you."""
        self.coordinator = coordinator
        self.workspace = workspace
        self.agent = agent
        self._native = _native.Gate(
            coordinator._native, workspace, agent, _list_reviewers(reviewers), signing_key
        )

    def request(
        self,
        artefact: Any,
        *,
        kind: str,
        key: str | None = None,
        expires_in: float | None = None,
        reviewers: Sequence[str] | str | None = None,
        schema: Mapping[str, Any] | None = None,
    ) -> Review:
        """Open a review of `artefact`. A repeated `key` returns the same review.

        `schema` is a JSON Schema of the artefact, and an edit that does not fit it is refused.
        """
        options = {
            "kind": kind,
            "key": key,
            "expires_in": expires_in,
            "reviewers": _list_reviewers(reviewers),
            "schema": None if schema is None else to_encoded_value(schema),
        }

        def send_request(encoded: Any, value_types: ValueTypes) -> str:
            hints = {"routing_hints": {HINT_NAME: value_types}} if value_types else {}
            return self._native.request(encoded, {**options, **hints})

        task_id, proposal = _submit_artefact(artefact, send_request)
        review = Review(self, task_id)
        review._proposal = proposal
        return review

    async def arequest(
        self,
        artefact: Any,
        *,
        kind: str,
        key: str | None = None,
        expires_in: float | None = None,
        reviewers: Sequence[str] | str | None = None,
        schema: Mapping[str, Any] | None = None,
    ) -> Review:
        return await asyncio.to_thread(
            self.request,
            artefact,
            kind=kind,
            key=key,
            expires_in=expires_in,
            reviewers=reviewers,
            schema=schema,
        )

    def review(self, task_id: str) -> Review:
        """Return the review with this id, to resume it in any process."""
        return Review(self, task_id)

    def wait_all(self, task_ids: Iterable[str], timeout: float | None = None) -> list[Standing]:
        """Wait until every one of these reviews ends, for `timeout` seconds in all."""
        start_time = time.monotonic()

        def get_remaining_timeout() -> float | None:
            return None if timeout is None else max(0.0, start_time + timeout - time.monotonic())

        return [self.review(task_id).wait(get_remaining_timeout()) for task_id in task_ids]

    async def await_all(
        self, task_ids: Iterable[str], timeout: float | None = None
    ) -> list[Standing]:
        """`wait_all` for async code."""
        waits = [self.review(task_id).await_decision(timeout) for task_id in task_ids]
        return await asyncio.gather(*waits)

    @overload
    def guard(self, function: Function, /) -> Function: ...

    @overload
    def guard(
        self,
        /,
        *,
        kind: str | None = None,
        key: Key | None = None,
        expires_in: float | None = None,
        timeout: float | None = None,
        reviewers: Sequence[str] | str | None = None,
        exclude: Sequence[str] = (),
    ) -> Callable[[Function], Function]: ...

    def guard(
        self,
        function: Any = None,
        /,
        *,
        kind: str | None = None,
        key: Key | None = None,
        expires_in: float | None = None,
        timeout: float | None = None,
        reviewers: Sequence[str] | str | None = None,
        exclude: Sequence[str] = (),
    ) -> Any:
        """Make each call of a function request, wait and run.

        The reviewer sees the named arguments, and the function gets copies of them with only the
        reviewer's changes applied. `kind` is the function's name by default. `key` names an
        argument, or is a function of the arguments. Arguments in `exclude`, and `self`, are passed
        by reference and never logged.
        """
        excluded_names = [exclude] if isinstance(exclude, str) else list(exclude)
        options = GuardOptions(
            kind, key, expires_in, timeout, _list_reviewers(reviewers), excluded_names
        )
        if options.reviewers == []:
            # The runtime would refuse it only at the first call.
            message = "reviewers must not be empty: name at least one, or omit it"
            raise CoordinatorError(E.PARAMS, message, {"path": "reviewers"})

        def decorate_function(function: Any) -> Any:
            return guard_function(self._native, function, options)

        return decorate_function if function is None else decorate_function(function)


def _list_reviewers(reviewers: Sequence[str] | str | None) -> list[str] | None:
    if reviewers is None:
        return None
    return [reviewers] if isinstance(reviewers, str) else list(reviewers)


class _Proposal:
    """A submitted artefact, which gives their types to the approved artefact's encoded values."""

    def __init__(self, encoded: Any = None, value_types: ValueTypes | None = None) -> None:
        self._snapshot = (
            Snapshot(restore_value_types(encoded, value_types)) if value_types else None
        )

    @property
    def is_encoded(self) -> bool:
        return self._snapshot is not None

    def decode_approved(self, approved: Any) -> Any:
        return approved if self._snapshot is None else self._snapshot.apply_approved(approved)


def _submit_artefact(
    artefact: Any, send: Callable[[Any, ValueTypes], Any]
) -> tuple[Any, _Proposal]:
    """Most artefacts need no encoding, so `send` first gets `artefact` as it is."""
    with contextlib.suppress(NoJsonForm):
        return send(artefact, []), _Proposal()
    encoded, value_types = to_encoded_value(artefact), list_value_types(artefact)
    return send(encoded, value_types), _Proposal(encoded, value_types)


def _restore_stored_result(result: Any, action: Callable[[Any], Any]) -> Any:
    """Convert `result` to the return type that `action` declares."""
    try:
        declared = get_parameter_types(action).get("return", Any)
    except (AttributeError, TypeError):
        return result
    return restore_result(result, declared)


class Review:
    """One request for approval. Its state is in the store."""

    def __init__(self, gate: Gate, task_id: str) -> None:
        self.gate = gate
        self.task_id = task_id
        self._native = gate._native
        self._proposal: _Proposal | None = None

    def __repr__(self) -> str:
        return f"Review({self.task_id!r})"

    def wait(self, timeout: float | None = None) -> Standing:
        """Wait until the review ends. After `timeout` seconds it is `pending`, and stays open."""
        return Standing._from_json(self._native.wait(self.task_id, timeout))

    async def await_decision(self, timeout: float | None = None) -> Standing:
        """`wait` for async code. It takes no thread, and cancelling it leaves the review open."""
        return Standing._from_json(await wait_async(self._native, self.task_id, timeout))

    def run(self, action: Callable[[Any], Any]) -> Any:
        """Call `action(approved artefact)`, at most once across all processes.

        Later calls return the stored result. Raises `NotApproved`, `RunUnsettled` or `RunFailed`
        without calling `action`.
        """
        call_action = wrap_sync_action(action)
        prepare = self._decode_approved if self._may_be_encoded() else None
        has_run, result = run_once(self._native, self.task_id, call_action, prepare=prepare)
        return result if has_run else _restore_stored_result(result, action)

    async def arun(self, action: Callable[[Any], Any]) -> Any:
        """`run` for async code. The action may be sync or async."""

        async def decode(approved: Any) -> Any:
            return await asyncio.to_thread(self._decode_approved, approved)

        prepare = decode if self._may_be_encoded() else None
        has_run, result = await run_once_async(self._native, self.task_id, action, prepare=prepare)
        return result if has_run else _restore_stored_result(result, action)

    def _may_be_encoded(self) -> bool:
        return self._proposal is None or self._proposal.is_encoded

    def _decode_approved(self, approved: Any) -> Any:
        if self._proposal is None:
            request = self._native.get_request(self.task_id)
            value_types = request.get("routing_hints", {}).get(HINT_NAME)
            self._proposal = _Proposal(request.get("input"), value_types)
        return self._proposal.decode_approved(approved)

    def revise(self, artefact: Any) -> None:
        """Answer a `revise` outcome with a new artefact, which is reviewed afresh."""
        _, self._proposal = _submit_artefact(
            artefact, lambda encoded, _: self._native.revise(self.task_id, encoded)
        )

    async def arevise(self, artefact: Any) -> None:
        await asyncio.to_thread(self.revise, artefact)

    def withdraw(self, reason: str | None = None) -> None:
        """Withdraw the request. Nothing of it can run afterwards."""
        self._native.withdraw(self.task_id, reason)

    async def awithdraw(self, reason: str | None = None) -> None:
        await asyncio.to_thread(self.withdraw, reason)
