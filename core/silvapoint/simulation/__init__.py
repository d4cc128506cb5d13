"""Procedural forests and a virtual scanner, with exact truth for every point."""
