"""Fit runs that come with gradients, and find the gradients that are not to be trusted."""
