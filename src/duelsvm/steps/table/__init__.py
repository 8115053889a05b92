"""The table encoder: a raw frame in, features out."""
