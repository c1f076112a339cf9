"""The client: every single call, and the loop that is built on them."""

from gpserve.client import inferences, learning
from gpserve.client.calls import Calls


class Client(Calls):
    """A gpserve service. Errors are `ServiceError`s that carry the service's own message.

    >>> client = Client()
    >>> client.create("bracket", ["load", "thickness"], ["stress"])
    >>> client.add("bracket", x, y)
    >>> client.fit("bracket")
    >>> client.predict("bracket", [[5.0, 2.5]])["stress"].mean
    """

    infer = inferences.infer
    learn = learning.learn
