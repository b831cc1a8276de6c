"""Benchmarks against the reference coordinator: `python -m benches [GROUP...]`. Requires Linux.

A group (`groups/`) yields result rows. It gets each metric from a probe (`probes/`), which runs the
shared `workloads` in a subprocess on either implementation's interpreter.
"""
