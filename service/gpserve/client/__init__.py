"""The Python client of a gpserve service."""

from gpserve.client.arrays import OutputPrediction, Predictions
from gpserve.client.client import Client
from gpserve.client.connection import NoServiceError
from gpserve.client.plan import Learned
from gpserve.client.resources import FitError

__all__ = ["Client", "FitError", "Learned", "NoServiceError", "OutputPrediction", "Predictions"]
