"""The automatic model: an SVM that learns which columns matter, and where along each one."""
