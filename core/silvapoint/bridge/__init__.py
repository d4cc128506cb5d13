"""Set up, find, start and cancel the engine.

This package is copied into each host's plugin. It therefore uses the standard library of
Python 3.8 alone, and imports its own modules by relative name.
"""

from .engine import Engine, find_engine, home, recall, remember, set_up_private, use_existing
from .processes import Cancelled, EngineError, Monitor
from .version import VERSION

__all__ = [
    "VERSION",
    "Cancelled",
    "Engine",
    "EngineError",
    "Monitor",
    "find_engine",
    "home",
    "recall",
    "remember",
    "set_up_private",
    "use_existing",
]
