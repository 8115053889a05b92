"""Tuning: the search over settings, and the automatic model."""
