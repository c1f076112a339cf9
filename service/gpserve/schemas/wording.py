"""Words that messages, the page and the command line share."""


def counted(count: int, noun: str) -> str:
    """As in "1 run" and "1,200 runs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
