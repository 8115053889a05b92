"""What is worked out from the training rows: weights, folds, memberships and centres."""
