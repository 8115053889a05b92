"""The reordering adaptive DAG, which `pairwise.py` defines."""

from duelsvm.strategies.pairwise import RESOLUTION, Radag, least_error_matching

__all__ = ["RESOLUTION", "Radag", "least_error_matching"]
