"""Probabilities, fitted on out-of-fold scores."""

from duelsvm.lazy import offer

# Pickles of version 0.1 look for it here.
__getattr__ = offer(__name__, Calibration="probabilities")
