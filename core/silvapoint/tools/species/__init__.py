"""The declarations of the species tools. Their work is done by ``silvapoint.species``."""
