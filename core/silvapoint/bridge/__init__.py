"""Set up, find, start and cancel the engine, with the standard library alone."""

VERSION = "0.1.0"
