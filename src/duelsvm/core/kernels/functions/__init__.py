"""One file for each kernel function."""

from duelsvm.former_names import finder

__getattr__ = finder(__name__)
