"""Use a model in the calling process, with no service."""
