"""Find stems, and follow them by cylinder fits."""
