"""Silvapoint."""
