"""Voxels, their neighbours and their shapes."""
