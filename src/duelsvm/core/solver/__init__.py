"""The solver of the one quadratic program."""
