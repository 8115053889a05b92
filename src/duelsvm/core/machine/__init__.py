"""The trained model, and its evaluation."""
