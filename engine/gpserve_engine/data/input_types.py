"""What values an input can take."""

from dataclasses import dataclass


@dataclass(frozen=True)
class InputType:
    """At most one field is set. With none, the input is continuous."""

    levels: tuple[str, ...] = ()  # of a categorical input, whose value is a level's index
    is_integer: bool = False
    period: float | None = None

    @property
    def is_discrete(self) -> bool:
        return self.is_integer or bool(self.levels)


CONTINUOUS = InputType()
