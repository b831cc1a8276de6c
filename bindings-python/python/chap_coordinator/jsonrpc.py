"""Error codes, and the pieces of JSON-RPC 2.0 that a transport needs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import _native


class _ErrorCodesMeta(type):
    if TYPE_CHECKING:

        def __getattr__(cls, name: str) -> int: ...


class E(metaclass=_ErrorCodesMeta):
    """Every error code by name, such as `E.NOT_AUTHORISED`. `chap schema` describes them."""


for _name, _code in _native.list_error_codes():
    setattr(E, _name, _code)


def rpc_error(code: int, message: str, data: Any = None) -> dict[str, Any]:
    return {"code": code, "message": message} | ({} if data is None else {"data": data})


def make_response(
    env_id: Any, result: Any = None, error: dict[str, Any] | None = None
) -> dict[str, Any]:
    body = {"result": result} if error is None else {"error": error}
    return {"jsonrpc": "2.0", "id": env_id, **body}


def is_valid_envelope(env: Any) -> bool:
    """Whether `env` declares JSON-RPC 2.0. `dispatch` validates the rest."""
    return isinstance(env, dict) and env.get("jsonrpc") == "2.0"
