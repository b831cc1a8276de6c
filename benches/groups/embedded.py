"""A single Python caller with an in-process coordinator."""

from collections.abc import Iterator

from ..config import RunConfig
from ..implementations import IMPLEMENTATIONS, OURS
from ..probes import writes
from ..probes.profiles import PROFILE_ROUNDS, measure_methods
from ..table import Row
from ..workloads import SHAPES


def benchmark_memory(config: RunConfig) -> Iterator[Row]:
    """Sign-offs in memory, for each shape of artefact"""
    targets = {"small": 25, "large": 30}
    for shape in SHAPES:
        measurements = [
            implementation.bind_probe(writes.measure_sign_off_rounds, shape, config.seconds)
            for implementation in IMPLEMENTATIONS
        ]
        if shape in targets:
            measurements.append(
                OURS.bind_probe(writes.measure_sign_off_rounds, shape, config.seconds, typed=True)
            )
        ours, reference, *typed_rates = (
            metrics["rate"] for metrics in config.measure_medians(*measurements)
        )
        yield Row(f"dispatch, {shape}", "sign-offs/s", ours, reference, targets.get(shape))
        for rate in typed_rates:
            yield Row(f"api, {shape}", "sign-offs/s", rate, reference)
    for shape in targets:
        measurements = [
            implementation.bind_probe(writes.measure_sign_offs, shape, config.seconds)
            for implementation in IMPLEMENTATIONS
        ]
        ours, reference = (metrics["rate"] for metrics in config.measure_medians(*measurements))
        yield Row(f"dispatch, {shape}, into one growing store", "sign-offs/s", ours, reference)


def benchmark_durable(config: RunConfig) -> Iterator[Row]:
    """Sign-offs on disk, with one caller"""
    for shape in SHAPES:
        target = 3 if shape == "small" else None
        measurements = (
            implementation.bind_probe(writes.measure_sign_offs, shape, config.seconds, durable=True)
            for implementation in IMPLEMENTATIONS
        )
        ours, reference = config.measure_medians(*measurements)
        yield Row(f"dispatch, {shape}", "sign-offs/s", ours["rate"], reference["rate"], target)


def benchmark_bridge(config: RunConfig) -> Iterator[Row]:
    """The LlamaIndex bridge's record_decision, on disk"""
    for shape in SHAPES:
        target = 8 if shape == "small" else None
        measurements = (
            implementation.bind_probe(writes.measure_bridge_decisions, shape, config.seconds)
            for implementation in IMPLEMENTATIONS
        )
        ours, reference = (metrics["rate"] for metrics in config.measure_medians(*measurements))
        yield Row(f"record_decision, {shape}", "decisions/s", ours, reference, target)


def benchmark_profiles(config: RunConfig) -> Iterator[Row]:
    """Each profile's methods, in memory"""
    for profile in PROFILE_ROUNDS:
        measurements = (
            implementation.bind_probe(measure_methods, profile, config.scale_size(1000))
            for implementation in IMPLEMENTATIONS
        )
        ours, reference = config.measure_medians(*measurements)
        for method, rate in ours.items():
            yield Row(method, "calls/s", rate, reference[method])
