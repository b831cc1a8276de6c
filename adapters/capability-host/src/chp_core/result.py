"""The result of an invocation."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any, Generic, Literal, TypeVar

Outcome = Literal["success", "failure", "denied", "skipped", "indeterminate"]
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class CorrelationContext:
    correlation_id: str
    causation_id: str | None = None
    """The invocation that caused this one."""
    parent_correlation_id: str | None = None
    trace_id: str | None = None
    baggage: dict[str, Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    @classmethod
    def _from_json(cls, values: dict[str, Any]) -> CorrelationContext:
        return cls(**{item.name: values[item.name] for item in fields(cls) if item.name in values})


@dataclass(frozen=True)
class DenialReason:
    code: str
    message: str
    invariant_id: str | None = None
    retryable: bool = False
    details: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


class _Field(Generic[_Value]):
    """Read on access, so that unused fields cost nothing."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, result: InvocationResult | None, owner: type) -> _Value:
        value: Any = self if result is None else result._fields.get(self._name)
        return value  # type: ignore[no-any-return]


class InvocationResult:
    __slots__ = ("_fields", "data")

    invocation_id = _Field[str]()
    capability_id = _Field[str]()
    capability_version = _Field[str | None]()
    outcome = _Field[Outcome]()
    error = _Field[dict[str, Any] | None]()
    evidence_ids = _Field[list[str]]()
    started_at = _Field[str]()
    completed_at = _Field[str]()

    def __init__(self, fields: dict[str, Any], data: Any) -> None:
        self._fields = fields
        self.data = data

    @property
    def success(self) -> bool:
        return self.outcome == "success"

    @property
    def replayed(self) -> bool:
        """Whether this is the stored result of an earlier call with the same `invocation_id`."""
        return bool(self._fields.get("replayed"))

    @property
    def correlation(self) -> CorrelationContext:
        return CorrelationContext._from_json(self._fields["correlation"])

    @property
    def denial(self) -> DenialReason | None:
        denial = self._fields.get("denial")
        return DenialReason(**denial) if denial else None

    def to_dict(self) -> dict[str, Any]:
        denial = self.denial
        return {
            "capability_version": None,
            "error": None,
            **self._fields,
            "success": self.success,
            "data": self.data,
            "denial": denial and denial.to_dict(),
        }

    def __repr__(self) -> str:
        return f"InvocationResult({self.to_dict()})"
