"""LangGraph tool calls that run once, as a person approved them."""

from . import _coordinator_check  # noqa: F401
from .resume import await_resume, wait_resume
from .tool_node import gated_tool_node

__all__ = ["await_resume", "gated_tool_node", "wait_resume"]
