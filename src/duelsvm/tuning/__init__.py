"""Tuning: the search, its trials, and the climb that needs no grid."""
