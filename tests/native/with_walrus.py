"""A module that the build must refuse, though not for its first ``:=``, which is Python's."""

from duelsvm.native.calling import Ints, entry

if (LIMIT := 3) < 0:
    raise ImportError


@entry
def count(values: Ints) -> int:
    """Count, up to a limit."""
    return size if (size := len(values)) < LIMIT else LIMIT
