"""Gaussian-process surrogates as a service."""
