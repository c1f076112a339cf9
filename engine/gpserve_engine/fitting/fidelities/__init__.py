"""Fit the runs of several fidelities."""
