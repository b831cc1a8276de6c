"""Pydantic AI tool calls that run once, as a person approved them."""

from . import _coordinator_check  # noqa: F401
from .resume import await_results, wait_results
from .toolset import GatedToolset

__all__ = ["GatedToolset", "await_results", "wait_results"]
