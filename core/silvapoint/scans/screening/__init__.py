"""Refuse scans that would be labelled wrongly, and find their noise."""
