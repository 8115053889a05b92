"""Pickles that hold only public classes, arrays and plain values, so that code is free to move."""

from dataclasses import fields, is_dataclass
from typing import Any, Self, TypeVar

from scipy.sparse import csr_array

from duelsvm.old_models import upgrade_state
from duelsvm.records import RECORDS, record_class

Class = TypeVar("Class", bound=type)

TAG = "duelsvm record"  # the key that marks a dict as a record, and gives the record's name
SPARSE = "sparse rows"
_RECORD_NAMES = {f"duelsvm.{place}": name for name, place in RECORDS.items()}


def public(kind: Class) -> Class:
    """Have pickles name a class as ``duelsvm.Name``, wherever its file is."""
    kind.__module__ = "duelsvm"
    return kind


def _to_plain(value: Any) -> Any:
    """Replace each record within a value by a tagged dict of its fields."""
    kind = type(value)
    if kind in (list, tuple):
        return kind(map(_to_plain, value))
    if kind is dict:
        return {key: _to_plain(item) for key, item in value.items()}
    if kind is csr_array:  # which skops would ask users to trust
        arrays = (value.data, value.indices, value.indptr)
        return {TAG: SPARSE, "arrays": arrays, "shape": value.shape}
    name = _RECORD_NAMES.get(f"{kind.__module__}.{kind.__name__}")
    if name is None:
        return value
    field_names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
    return {TAG: name} | {field: _to_plain(getattr(value, field)) for field in field_names}


def _from_plain(value: Any) -> Any:
    """Undo `_to_plain`."""
    kind = type(value)
    if kind in (list, tuple):
        return kind(map(_from_plain, value))
    if kind is not dict:
        return value
    items = {key: _from_plain(item) for key, item in value.items()}
    name = items.pop(TAG, None)
    if name is None:
        return items
    if name == SPARSE:
        return csr_array(items["arrays"], items["shape"])
    return record_class(name)(**items)


class PickledPlainly:
    """An estimator whose records are pickled as plain values, and whose old pickles open."""

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = _to_plain(vars(self))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(upgrade_state(type(self), _from_plain(state)))

    def __copy__(self) -> Self:
        """Share the records, and what they have cached. Going by the state would rebuild them."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other
