"""The numerics of gpserve: NumPy, SciPy and emcee only, no I/O, no global random state."""
