"""Gaussian-process surrogates as a service.

`Client` talks to a service, and `fit` and `load` give a model that needs none.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpserve.client import Client, FitError, Learned, NoServiceError, Predictions
    from gpserve.errors import ServiceError
    from gpserve.local.fitting import fit
    from gpserve.local.loading import load
    from gpserve.local.surrogate import LocalSurrogate

__all__ = [
    "Client",
    "FitError",
    "Learned",
    "LocalSurrogate",
    "NoServiceError",
    "Predictions",
    "ServiceError",
    "fit",
    "load",
]

_HOMES = {
    "ServiceError": "errors",
    "LocalSurrogate": "local.surrogate",
    "fit": "local.fitting",
    "load": "local.loading",
}


def __getattr__(name: str) -> Any:
    # Every process imports this package, and `gpserve --help` should not wait for NumPy.
    if name not in __all__:
        raise AttributeError(f"module 'gpserve' has no attribute {name!r}")
    return getattr(import_module(f"gpserve.{_HOMES.get(name, 'client')}"), name)
