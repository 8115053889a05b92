"""Probabilities, fitted on out-of-fold scores."""

from duelsvm.former_names import finder

__getattr__ = finder(__name__)
