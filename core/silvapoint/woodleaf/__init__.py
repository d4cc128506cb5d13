"""Separate wood from leaves."""
