"""Kernel functions, and their values between points."""

from duelsvm.lazy import offer

# Pickles of version 0.1 look for it here.
__getattr__ = offer(__name__, Kernel="functions")
