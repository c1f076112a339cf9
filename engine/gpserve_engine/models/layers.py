"""Look through the composites that only bound a model or widen its std."""

from gpserve_engine.models.bounded import Bounded
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.hedged import Hedged
from gpserve_engine.models.heteroscedastic import Heteroscedastic


def layers(model: Emulator) -> list[Emulator]:
    """The model and each one within it, down to the one that gives the mean."""
    if isinstance(model, Bounded | Hedged | Heteroscedastic):
        return [model, *layers(model.parts[0])]
    return [model]
