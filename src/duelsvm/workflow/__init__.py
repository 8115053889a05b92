"""Whole jobs on files: a table to a trained model, and a model to its answers and scores."""
