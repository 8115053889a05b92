"""The trained model, and its evaluation."""

from duelsvm.lazy import offer

# Pickles of version 0.1 look for it here.
__getattr__ = offer(__name__, Machine="model")
