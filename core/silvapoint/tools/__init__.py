"""The user-facing tools. Each is declared once, and every interface derives from that."""

from silvapoint.tools.declaration import TOOLS
from silvapoint.tools.evaluate_tool import evaluate
from silvapoint.tools.segment_tool import segment
from silvapoint.tools.simulate_tool import simulate

__all__ = ["TOOLS", "evaluate", "segment", "simulate"]
