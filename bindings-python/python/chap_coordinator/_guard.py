"""Shows a call's arguments to a reviewer, and makes the call with the reviewer's changes."""

from __future__ import annotations

import asyncio
import dataclasses
import functools
import inspect
import time
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import Any

from . import _native
from ._arguments.callables import (
    check_callable,
    get_callable_name,
    identify_instance,
    is_async_callable,
    list_bound_values,
)
from ._arguments.conversion import restore_result
from ._arguments.editing import apply_edit
from ._arguments.schema import derive_arguments_schema
from ._arguments.secrets import collect_secrets, find_credentials
from ._arguments.snapshot import Snapshot
from ._arguments.type_hints import get_parameter_types, get_signature
from ._arguments.value_types import HINT_NAME
from ._execution import EditRefused, run_once, run_once_async, wait_async
from ._values import to_encoded_value, to_unencoded_artefact
from .errors import NoJsonForm

Key = str | Callable[..., Any]


@dataclasses.dataclass(frozen=True)
class GuardOptions:
    kind: str | None
    key: Key | None
    expires_in: float | None
    timeout: float | None
    reviewers: list[str] | None
    exclude: Sequence[str]


class _GuardedFunction:
    """What is known about the function before any call."""

    def __init__(self, function: Callable[..., Any], options: GuardOptions) -> None:
        check_callable(function)
        self.function, self.options = function, options
        self.name = get_callable_name(function)
        try:
            self.signature = get_signature(function)
        except ValueError:
            raise TypeError(f"guard cannot read the signature of {self.name}") from None
        names = list(self.signature.parameters)
        self.bound_values = list_bound_values(function)
        self.self_name = next((name for name in names[:1] if name in ("self", "cls")), None)
        self.excluded_names = set(options.exclude) - {"self", "cls"}
        self.checks_instance = self.excluded_names == set(options.exclude)
        key_names = [options.key] if isinstance(options.key, str) else []
        for name in [*self.excluded_names, *key_names]:
            if name not in names:
                raise ValueError(f"{self.name} has no parameter {name!r}")
        self.hidden_names = {*options.exclude, self.self_name}

    @functools.cached_property
    def declared_types(self) -> dict[str, Any]:
        """Resolved at the first call, when classes defined after the function exist."""
        return self._resolve_types(include_extras=False)

    @functools.cached_property
    def annotated_types(self) -> dict[str, Any]:
        """`declared_types` with the constraints in `Annotated`."""
        return self._resolve_types(include_extras=True)

    def _resolve_types(self, include_extras: bool) -> dict[str, Any]:
        declared_types = get_parameter_types(self.function, include_extras)
        for name, parameter in self.signature.parameters.items():
            item_type = declared_types.get(name, Any)
            if parameter.kind is Parameter.VAR_POSITIONAL:
                declared_types[name] = tuple[item_type, ...]  # type: ignore[valid-type]
            elif parameter.kind is Parameter.VAR_KEYWORD:
                declared_types[name] = dict[str, item_type]  # type: ignore[valid-type]
        return declared_types

    def restore_result(self, result: Any) -> Any:
        """Convert a stored result to the declared return type, where it fits."""
        return restore_result(result, self.declared_types.get("return", Any))


class _GuardedCall:
    def __init__(self, target: _GuardedFunction, args: Any, kwargs: Any) -> None:
        self._target = target
        self._bound = target.signature.bind(*args, **kwargs)
        self._passed_names = set(self._bound.arguments)
        self._positional_count = len(args)
        self._bound.apply_defaults()
        arguments = self._bound.arguments
        self._snapshot = Snapshot(
            {entry: arguments[entry] for entry in arguments if self._is_reviewed(entry)}
        )

        instances = target.bound_values + [
            arguments[entry] for entry in filter(None, [target.self_name])
        ]
        self.secrets = collect_secrets(
            [arguments[name] for name in target.excluded_names]
            + self._snapshot.hidden_values
            + [credential for entry in instances for credential in find_credentials(entry)]
        )
        options, key = target.options, self._compute_key(arguments)
        self._review_options = {
            "kind": options.kind or target.name,
            "key": key,
            "expires_in": options.expires_in,
            "reviewers": options.reviewers,
            "schema": derive_arguments_schema(self._snapshot.value, target.annotated_types),
        }
        if value_types := self._snapshot.list_value_types():
            self._review_options["routing_hints"] = {HINT_NAME: value_types}
        self._has_started = False
        self._wait_start: float | None = None
        checks_instance = instances and target.checks_instance
        if checks_instance and key is not None and not self._is_key_per_instance(key):
            self._review_options["instance"] = [identify_instance(entry) for entry in instances]

    def _is_reviewed(self, name: str) -> bool:
        if name in self._target.hidden_names:
            return False
        value = self._bound.arguments[name]
        if value is self._bound.signature.parameters[name].default:
            try:
                # 0.4.0 omitted a default such as a `timedelta`, and its keys must still match.
                to_unencoded_artefact(value)
            except NoJsonForm:
                return False
        return True

    def _compute_key(self, arguments: dict[str, Any]) -> str | None:
        key = self._target.options.key
        if key is None:
            return None
        bound = self._bind_arguments(arguments)
        value = arguments[key] if isinstance(key, str) else key(*bound.args, **bound.kwargs)
        if value is None:
            return None
        value = to_encoded_value(value)
        return value if isinstance(value, str) else _native.canonicalize(value).decode()

    def _is_key_per_instance(self, key: str) -> bool:
        """Whether the key function reads `self`, in which case it tells instances apart itself."""
        if self._target.self_name is None or not callable(self._target.options.key):
            return False
        try:
            arguments = {**self._bound.arguments, self._target.self_name: object()}
            return self._compute_key(arguments) != key
        except Exception:
            return True

    def request_review(self, gate: _native.Gate) -> str:
        return gate.request(self._snapshot.artefact, self._review_options)

    def get_remaining_timeout(self) -> float | None:
        timeout, now = self._target.options.timeout, time.monotonic()
        if self._wait_start is None:
            self._wait_start = now
        return None if timeout is None else max(0.0, timeout - (now - self._wait_start))

    def should_wait_again(self) -> bool:
        """`EditRefused` from a guarded call inside the function does not concern this review."""
        return not self._has_started and self.get_remaining_timeout() != 0

    def build_arguments(self, approved: Any) -> inspect.BoundArguments:
        proposed = self._snapshot.value
        if not isinstance(approved, Mapping) or approved.keys() != proposed.keys():
            raise TypeError(f"the approved arguments must be exactly {sorted(proposed)}")
        plan = self._snapshot.plan_edit(approved)
        edits = {} if plan == "keep" else plan["members"]
        arguments = dict(self._bound.arguments)
        for name, value in proposed.items():
            declared = self._target.declared_types.get(name, Any)
            try:
                arguments[name] = apply_edit(
                    value, edits.get(name, "keep"), approved[name], declared
                )
            except (TypeError, ValueError) as error:
                raise TypeError(f"the approved {name!r} does not fit its type: {error}") from error
        return self._bind_arguments(self._omit_defaults(arguments))

    def call_function(self, bound: inspect.BoundArguments) -> Any:
        self._has_started = True
        # A decorator may read an argument by keyword, so the caller's keywords stay keywords.
        args = list(bound.args)
        kwargs: dict[str, Any] = {}
        parameters = list(bound.signature.parameters.values())
        while self._positional_count < len(args) <= len(parameters):
            parameter = parameters[len(args) - 1]
            if parameter.kind is not Parameter.POSITIONAL_OR_KEYWORD:
                break
            kwargs = {parameter.name: args.pop(), **kwargs}
        return self._target.function(*args, **kwargs, **bound.kwargs)

    def _bind_arguments(self, arguments: Any) -> inspect.BoundArguments:
        return inspect.BoundArguments(self._bound.signature, arguments)

    def _omit_defaults(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """A decorator such as `validate_call` resolves a default only if it is not passed."""
        result, has_later_positional = dict(arguments), False
        for name, parameter in reversed([*self._bound.signature.parameters.items()]):
            is_default = name not in self._passed_names and arguments[name] is parameter.default
            if is_default and not has_later_positional:
                del result[name]
            elif parameter.kind is Parameter.VAR_POSITIONAL:
                has_later_positional = bool(arguments[name])
            elif parameter.kind is Parameter.POSITIONAL_ONLY:
                has_later_positional = True
        return result


def guard_function(gate: _native.Gate, function: Any, options: GuardOptions) -> Any:
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(guard_function(gate, function.__func__, options))
    target = _GuardedFunction(function, options)

    def call_sync(*args: Any, **kwargs: Any) -> Any:
        call = _GuardedCall(target, args, kwargs)
        task_id = call.request_review(gate)
        while True:
            gate.wait(task_id, call.get_remaining_timeout())
            try:
                has_run, result = run_once(
                    gate, task_id, call.call_function, call.secrets, call.build_arguments
                )
                return result if has_run else target.restore_result(result)
            except EditRefused:
                if not call.should_wait_again():
                    raise

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        call = _GuardedCall(target, args, kwargs)
        task_id = await asyncio.to_thread(call.request_review, gate)
        while True:
            await wait_async(gate, task_id, call.get_remaining_timeout())
            try:
                has_run, result = await run_once_async(
                    gate, task_id, call.call_function, call.secrets, call.build_arguments
                )
                return result if has_run else target.restore_result(result)
            except EditRefused:
                if not call.should_wait_again():
                    raise

    wrapper: Any = call_async if is_async_callable(function) else call_sync
    attributes = functools.WRAPPER_UPDATES if inspect.isroutine(function) else ()
    functools.update_wrapper(wrapper, function, updated=attributes)
    if not hasattr(function, "__name__"):
        wrapper.__name__ = wrapper.__qualname__ = target.name
    return wrapper
