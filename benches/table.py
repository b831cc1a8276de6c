"""Result rows and their text format."""

from dataclasses import asdict, dataclass
from typing import Any

PARITY_RATIO = 0.75
"""The minimum ratio that counts as equal, because results vary by about 25% between runs."""


@dataclass(frozen=True)
class Row:
    measure: str
    unit: str
    """Higher is better if the unit ends in `/s`; otherwise lower is better."""
    ours: float
    reference: float | None = None
    """The baseline: the reference's result, unless `measure` names another."""
    target: float | None = None
    """The minimum `ratio`."""
    limit: float | None = None
    """An exclusive upper bound on `ours`, for a target that is not a ratio."""

    @property
    def ratio(self) -> float | None:
        """The improvement factor of `ours` over `reference`."""
        if self.reference is None:
            return None
        is_rate = self.unit.endswith("/s")
        return self.ours / self.reference if is_rate else self.reference / self.ours

    @property
    def met(self) -> bool | None:
        if self.limit is not None:
            return self.ours < self.limit
        return None if self.target is None or self.ratio is None else self.ratio >= self.target

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "ratio": self.ratio, "met": self.met}


_ROW_FORMAT = "{:<54} {:>11} {:>11} {:<12} {:>8} {:>7}  {}"
HEADER = _ROW_FORMAT.format("measure", "ours", "reference", "unit", "ratio", "target", "met")


def _format_number(value: float | None, template: str = "{}") -> str:
    if value is None:
        return ""
    return template.format(f"{value:,.0f}" if value >= 100 else f"{value:.3g}")


def format_row(row: Row) -> str:
    return _ROW_FORMAT.format(
        f"  {row.measure}",
        _format_number(row.ours),
        _format_number(row.reference),
        row.unit,
        _format_number(row.ratio, "{}x"),
        _format_number(row.target, "{}x") or _format_number(row.limit, "< {}"),
        {None: "", True: "yes", False: "NO"}[row.met],
    ).rstrip()
