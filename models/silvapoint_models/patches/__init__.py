"""Networks that classify patches of airborne data."""
