"""Self-contained HTML pages: on a comparison, and on one model."""
