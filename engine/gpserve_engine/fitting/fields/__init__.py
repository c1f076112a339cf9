"""Fit a field: reduce it to a few scores, and model those."""
