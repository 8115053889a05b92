"""From rows to trained duels: tasks, folds, pair errors, memberships and calibration."""
