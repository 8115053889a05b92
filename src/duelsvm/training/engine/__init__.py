"""Running batches of duels, on threads or on a cluster."""
