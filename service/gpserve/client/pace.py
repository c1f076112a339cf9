"""When to ask for points: early enough that no slot idles, and no earlier.

A point that is chosen ahead of its slot cannot know the runs that end meanwhile. So long runs
get their points when a slot is free, and short ones from a stock that just outlasts a request.
"""

import math
from collections import defaultdict, deque
from statistics import fmean
from typing import Literal

Work = Literal["run", "adopted run", "store", "fit", "suggestion"]

_PATIENCE = 0.03  # of a run's duration
_RECENT_RUNS, _RECENT_OTHERS = 30, 3


class Pace:
    def __init__(self, slots: int, most_ahead: int) -> None:
        self._slots, self._most_ahead = slots, most_ahead
        self._seconds = defaultdict[Work, deque[float]](lambda: deque([0.0], _RECENT_OTHERS))
        self._seconds["run"] = deque(maxlen=_RECENT_RUNS + slots)

    def record(self, work: Work, seconds: float) -> None:
        self._seconds[work].append(seconds)

    @property
    def patience(self) -> float:
        """The seconds for which a slot may idle, to get a better point."""
        return _PATIENCE * fmean(self._seconds["run"] or [math.inf])

    def is_quick(self, work: Work) -> bool:
        """Whether this work is worth a slot's wait."""
        return max(self._seconds[work]) <= self.patience

    @property
    def ahead(self) -> int:
        """How many points to hold, beyond those for the free slots."""
        if self.is_quick("suggestion"):
            return 0
        # So many runs end during a request, give or take its root. Requests go one at a time, so
        # the stock must last through the one under way and through the next.
        ending = self._slots * max(self._seconds["suggestion"]) / fmean(self._seconds["run"])
        return min(math.ceil(2 * ending + 2 * math.sqrt(ending)), self._most_ahead)
