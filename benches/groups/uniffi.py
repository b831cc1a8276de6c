"""One caller in Kotlin or Ruby."""

from collections.abc import Iterator
from functools import partial

from ..config import Metrics, RunConfig
from ..implementations import REFERENCE, run_command
from ..languages import UNIFFI_LANGUAGES, build_sign_off_script, build_uniffi_command
from ..probes import writes
from ..table import Row
from ..workloads import SHAPES


def _measure_sign_offs(command: list[object], shape: str, seconds: float) -> Metrics:
    return {"rate": float(run_command(*command, seconds, stdin=build_sign_off_script(shape)))}


def benchmark_uniffi(config: RunConfig) -> Iterator[Row]:
    """Sign-offs in memory from Kotlin and Ruby, as JSON text"""
    commands = [build_uniffi_command(language, "SignOffs") for language in UNIFFI_LANGUAGES]
    for shape in SHAPES:
        reference, *ours = config.measure_medians(
            REFERENCE.bind_probe(writes.measure_sign_offs, shape, config.seconds),
            *(partial(_measure_sign_offs, command, shape, config.seconds) for command in commands),
        )
        for language, metrics in zip(UNIFFI_LANGUAGES, ours, strict=True):
            yield Row(f"{language}, {shape}", "sign-offs/s", metrics["rate"], reference["rate"])
