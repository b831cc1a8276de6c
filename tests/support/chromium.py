"""Chromium launch settings, shared by the browser tests and the benchmarks."""

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-sync",
]
