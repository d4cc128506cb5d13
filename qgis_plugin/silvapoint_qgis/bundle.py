"""What packaging puts beside this file."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

if not TYPE_CHECKING:
    from . import bridge
else:
    from silvapoint import bridge

__all__ = ["FOLDER", "TOOLS", "bridge"]

FOLDER = Path(__file__).resolve().parent
TOOLS = json.loads((FOLDER / "tools.json").read_bytes())
