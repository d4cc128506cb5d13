"""Wildfire fuels: classes, loads, and grids for fire models."""
