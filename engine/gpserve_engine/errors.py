"""The one error that the engine raises on purpose."""


class EngineError(ValueError):
    """The data or the options rule out the request. The message is written for the user."""
