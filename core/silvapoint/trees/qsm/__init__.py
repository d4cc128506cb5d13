"""Quantitative structure models: a tree as connected cylinders."""
