"""Numbers and lists as messages give them."""

from collections.abc import Iterable

import numpy as np


def percent(share: float) -> str:
    """Two significant digits, and never an exponent: 23%, 0.0041%."""
    digits = np.format_float_positional(100 * share, precision=2, fractional=False, trim="-")
    return f"{digits}%"


def listed(items: Iterable[object], most: int = 8) -> str:
    """For a message: "3 and 21", or "a, b, c and 40 more"."""
    names = [str(each) for each in items]
    if len(names) > most:
        names[most:] = [f"{len(names) - most} more"]
    return " and ".join([", ".join(names[:-1]), names[-1]]) if len(names) > 1 else names[0]
