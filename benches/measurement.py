"""Timers, process resource usage and temporary database paths."""

import contextlib
import itertools
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from .implementations import ROOT

CACHE_DIR = ROOT / ".cache" / "benches"

_Input = TypeVar("_Input")


def measure_rate(
    operation: Callable[[_Input], object], inputs: Sequence[_Input], seconds: float
) -> float:
    """Returns calls of `operation` per second after a warm-up, cycling through `inputs`."""
    input_cycle = itertools.cycle(inputs)

    def run_loop(duration: float) -> float:
        count, batch_size, elapsed, start = 0, 1, 0.0, time.perf_counter()
        while elapsed < duration:
            for item in itertools.islice(input_cycle, batch_size):
                operation(item)
            count, elapsed = count + batch_size, time.perf_counter() - start
            batch_size = count // 10 + 1
        return count / elapsed

    run_loop(seconds / 5)
    return run_loop(seconds)


def measure_ms(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def get_peak_memory_mb(pid: int) -> float:
    """Reads VmHWM, because `getrusage` reports a peak inherited from the parent process."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def measure_cpu_percent(pid: int, seconds: float) -> float:
    """Returns the percentage of one core that process `pid` uses over the next `seconds`."""

    def get_cpu_seconds() -> float:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    initial_cpu_seconds = get_cpu_seconds()
    time.sleep(seconds)
    return (get_cpu_seconds() - initial_cpu_seconds) / seconds * 100


@contextlib.contextmanager
def create_temporary_db() -> Iterator[str]:
    """Yields a database path on the project's disk, because /tmp may be a tmpfs."""
    CACHE_DIR.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=CACHE_DIR) as directory:
        yield os.path.join(directory, "chap.db")
