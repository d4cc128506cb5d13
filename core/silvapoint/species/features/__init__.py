"""Describe patches for the classifiers."""
