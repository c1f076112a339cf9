"""What this process may use of its machine, which in a container is less than all of it."""

import math
import os
from contextlib import suppress
from pathlib import Path

import psutil

CGROUP = Path("/sys/fs/cgroup")


def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota = _limit("cpu.max") or _limit("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min(count or 1, math.ceil(quota[0] / quota[1])) if quota else count or 1


def memory_bytes() -> int:
    limit = _limit("memory.max") or _limit("memory/memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *limit])


def _limit(*names: str) -> list[int]:
    """The numbers in these files of a control group. No limit is "max", or -1 in version 1."""
    with suppress(OSError, ValueError):
        numbers = [int(word) for name in names for word in (CGROUP / name).read_text().split()]
        if min(numbers) > 0:
            return numbers
    return []
