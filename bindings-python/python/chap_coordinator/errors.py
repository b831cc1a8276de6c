"""The exceptions that typed calls and the gate raise."""

from __future__ import annotations

from typing import Any


class CoordinatorError(Exception):
    """A call was refused, and changed nothing."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(code, message, data)
        self.code = code
        self.message = message
        self.data = data

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"


class NotApproved(CoordinatorError):
    """Nothing ran, because there is no valid approval."""

    @property
    def outcome(self) -> str:
        """`pending`, `rejected`, `revise`, `abstained`, `expired` or `withdrawn`."""
        return str(self.data["outcome"])

    @property
    def reason(self) -> str | None:
        """The reviewer's comment, if any."""
        reason: str | None = self.data.get("reason")
        return reason


class AlreadyClaimed(CoordinatorError):
    """Nothing ran, because another call claimed the approval."""

    @property
    def claim(self) -> dict[str, Any]:
        claim: dict[str, Any] = self.data["claim"]
        return claim


class RunUnsettled(AlreadyClaimed):
    """The claimed run is in progress, or its process died."""


class RunFailed(AlreadyClaimed):
    """The claimed run raised an error."""


class StoreError(OSError):
    """A store could not be opened."""


class NoJsonForm(TypeError, ValueError):
    """A value cannot be put on the log. The message gives its path."""


_GATE_ERRORS = {"not_approved": NotApproved, "unsettled": RunUnsettled, "failed_before": RunFailed}


def create_exception(error: dict[str, Any]) -> CoordinatorError:
    """The exception for a JSON-RPC error object."""
    data = error.get("data")
    exception_class = _GATE_ERRORS.get(data.get("gate", "")) if isinstance(data, dict) else None
    return (exception_class or CoordinatorError)(error["code"], error["message"], data)
