"""One module per point-cloud format, and what they share."""
