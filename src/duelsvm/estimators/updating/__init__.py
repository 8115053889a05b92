"""Adding classes to a fitted pairwise model, and removing them."""
