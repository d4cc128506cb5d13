"""The published wood-leaf networks."""
