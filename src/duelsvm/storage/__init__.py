"""Plain arrays and JSON, which a step or a classifier stores itself as."""
