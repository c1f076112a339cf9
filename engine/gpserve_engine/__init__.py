"""The numerics of gpserve: NumPy and SciPy only, no I/O, no global random state."""

import os

# After each call, OpenBLAS's threads spin for a tenth of a second on the cores that `threads` and
# the other OpenBLAS need: NumPy and SciPy have one each. 2^20 cycles are under a millisecond.
# It is read as each is loaded, so it always holds for child processes, such as those of fits.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
