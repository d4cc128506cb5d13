"""Make, write and assess species maps."""
