"""The trained model, and its evaluation."""

from duelsvm.former_names import finder

__getattr__ = finder(__name__)
