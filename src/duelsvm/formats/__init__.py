"""Files: tables, the model file, and the exports."""
