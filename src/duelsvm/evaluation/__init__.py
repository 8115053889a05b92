"""Comparing methods: cross-validation, statistics, plots and the report."""
