"""Words that messages, the page and the command line share."""

from collections.abc import Sequence

_MOST_NAMES = 120


def counted(count: int, noun: str) -> str:
    """As in "1 run" and "1,200 runs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def names(all_names: Sequence[str], most: int = _MOST_NAMES) -> str:
    shown = ", ".join(f'"{name}"' if "," in name else name for name in all_names[:most])
    return shown if len(all_names) <= most else f"{shown} and {len(all_names) - most:,} more"
