"""Reading users' data: sources, dialects and tables."""
