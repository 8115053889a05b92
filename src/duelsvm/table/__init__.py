"""What comes before a classifier: the table encoder, scalers, and the view of a whole model."""
