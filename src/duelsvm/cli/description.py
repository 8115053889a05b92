"""TEMPORARY."""

from duelsvm.cli.summary import describe

__all__ = ["describe"]
