"""Tuning: the search, its trials, and the climb that needs no grid."""

from duelsvm.lazy import offer

# Pickles of version 0.1 look for it here.
__getattr__ = offer(__name__, SVMSearchCV="search_cv")
