"""Compiled numerics: kernels, the row cache, SMO, and the evaluation of a trained model."""
