"""Set up, find, start and cancel the engine.

This package is copied into each host's plugin. It therefore uses the standard library of
Python 3.8 alone, and imports its own modules by relative name.
"""

VERSION = "0.1.0"
