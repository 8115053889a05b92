"""Solved jobs."""

from duelsvm.training.trainer import Planes, Solution, check_finite

__all__ = ["Planes", "Solution", "check_finite"]
