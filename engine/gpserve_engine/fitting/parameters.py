"""The numbers that a search moves, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Block:
    """A view of one block of the array, which assignment writes through."""

    place: Callable[[int], int | slice]  # from the number of inputs

    def __get__(self, parameters: "Parameters", owner: type) -> NDArray[Any]:
        return parameters.array[..., self.place(parameters.inputs)]

    def __set__(self, parameters: "Parameters", values: ArrayLike) -> None:
        parameters.array[..., self.place(parameters.inputs)] = values


class Parameters:
    """Names for an array (..., p) whose last axis runs over the parameters.

    The optimiser needs them as one vector. Whatever has an entry for each of them, such as a
    bound, a flag or a derivative, takes the same names. Each feature of a categorical or periodic
    input counts as an input here.
    """

    log_scales = Block(lambda d: slice(0, d))  # the kernel's length scales, in ranges of the input
    input_warps = Block(lambda d: slice(d, 2 * d))
    log_variance = Block(lambda d: 2 * d)  # of the process
    log_noise = Block(lambda d: 2 * d + 1)  # the noise's variance over the process's
    output_warp = Block(lambda d: 2 * d + 2)
    coordinates = Block(lambda d: slice(2 * d + 3, None))  # of levels, on latent axes

    def __init__(self, array: NDArray[Any], coordinates: int = 0) -> None:
        self.array, self.inputs = array, (array.shape[-1] - coordinates - 3) // 2

    @classmethod
    def full(cls, inputs: int, value: float, *leading: int, coordinates: int = 0) -> Self:
        """An array (*leading, p) of one value, and of its type."""
        return cls(np.full((*leading, 2 * inputs + 3 + coordinates), value), coordinates)

    def naming(self, array: NDArray[Any]) -> Self:
        """The same names for another array."""
        return type(self)(array, self.coordinates.shape[-1])

    def filled(self, value: float, *leading: int) -> Self:
        """The same names for an array (*leading, p) of one value."""
        return self.naming(np.full((*leading, self.array.shape[-1]), value))

    def copy(self) -> Self:
        return self.naming(self.array.copy())
