"""Compare labels with the truth, and report on it."""
