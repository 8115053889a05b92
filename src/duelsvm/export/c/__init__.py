"""A model as one C99 file. The code is in `templates/`, and `source.py` adds the numbers."""
