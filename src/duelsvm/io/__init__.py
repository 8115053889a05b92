"""Files: tables, LIBSVM data and models, and the model file."""
