"""The numerics of gpserve: NumPy and SciPy only, no I/O, no global random state."""
