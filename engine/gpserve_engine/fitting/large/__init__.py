"""Fits to more runs than one factor can hold."""
