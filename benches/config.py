"""Duration, repeat count and data size of a benchmark run."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace

Metrics = dict[str, float]


@dataclass(frozen=True)
class RunConfig:
    repeat_count: int
    seconds: float
    """The duration of one timed loop."""
    size_divisor: int

    def scale_size(self, full_size: int) -> int:
        return full_size // self.size_divisor

    def with_single_repeat(self) -> "RunConfig":
        return replace(self, repeat_count=1)

    def measure_medians(self, *measurements: Callable[[], Metrics]) -> list[Metrics]:
        """Returns each measurement's medians. Runs are interleaved to spread system noise."""
        rounds = [[measure() for measure in measurements] for _ in range(self.repeat_count)]
        return [
            {name: statistics.median(run[name] for run in runs) for name in runs[0]}
            for runs in zip(*rounds, strict=True)
        ]


FULL = RunConfig(repeat_count=5, seconds=1.0, size_divisor=1)
QUICK = RunConfig(repeat_count=1, seconds=0.3, size_divisor=20)
