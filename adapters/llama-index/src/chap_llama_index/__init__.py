"""Records and gates a LlamaIndex workflow's human-in-the-loop events on a CHAP log."""

from . import _coordinator_check  # noqa: F401
from .bridge import ChapBridgeError, ChapHitlBridge

__version__ = "0.4.0"
__all__ = ["ChapBridgeError", "ChapHitlBridge"]
