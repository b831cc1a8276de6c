"""The interface that an embedded coordinator and a connection to a server share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from . import _native

if TYPE_CHECKING:
    from .api_types import Api

Envelope = Mapping[str, Any] | str | bytes


class _Namespace:
    """`api.task`, whose attributes are the methods named `task.*`."""

    def __init__(self, **members: Any) -> None:
        vars(self).update(members)


def _create_typed_call(client: Client, method: str, signing_key: Any) -> Callable[..., Any]:
    def call_method(params: Mapping[str, Any] | None = None, /, **keywords: Any) -> Any:
        if "from_" in keywords:
            keywords["from"] = keywords.pop("from_")
        return client._native.call(
            method, {**params, **keywords} if params else keywords, signing_key
        )

    call_method.__name__ = call_method.__qualname__ = method
    return call_method


class Client:
    _native: _native.Client

    def dispatch(self, envelope: Envelope) -> dict[str, Any]:
        """Send one JSON-RPC call and return its response. A refusal is a response too."""
        return self._native.dispatch(envelope)

    def dispatch_batch(self, envelopes: Sequence[Envelope]) -> list[dict[str, Any]]:
        """Commit all of the calls or none, and return a response for each.

        An id parameter may be `{"$ref": "0.task_id"}`: that field of the first call's result.
        """
        return self._native.dispatch_batch(envelopes)

    @property
    def api(self) -> Api:
        """Typed calls, such as `api.task.create(...)`, which raise `CoordinatorError`."""
        if "_api" not in vars(self):
            self._api = self.signed_api(None)
        return self._api

    def signed_api(self, signing_key: Mapping[str, Any] | None) -> Api:
        """Typed calls that are signed with a private JWK."""
        groups: dict[str, dict[str, Any]] = {}
        for method in _native.list_method_names():
            group, name = method.split(".")
            groups.setdefault(group, {})["raise_" if name == "raise" else name] = (
                _create_typed_call(self, method, signing_key)
            )
        namespaces = {group: _Namespace(**calls) for group, calls in groups.items()}
        return cast("Api", _Namespace(**namespaces))
