"""Files: tables, LIBSVM data, reading LIBSVM models, and the model file."""
