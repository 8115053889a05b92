"""Turning a module's entries into C functions.

Each takes a pointer to a run of words, which `duelsvm.native.calling` packs. It reads its arguments
from those, calls the translated function, and returns its result, or -1 if a bounds check failed.
"""

import gc
from collections.abc import Iterator
from importlib import import_module
from itertools import count
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock

import compiler.vectors  # noqa: F401 (importing it defines the operations)
from compiler.operations import make_array
from compiler.sources import Real, entries_of
from compiler.translation import define, link_into_callers, translate
from duelsvm.native.calling import (
    MARKED,
    REAL,
    ArrayOf,
    Declared,
    Entry,
    RecordOf,
    TupleOf,
    declared_types,
)

_NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean}
# Numba's status is 0 after a value is returned, and -2 after None.
_C_FUNCTION = """
declare i32 @"{inner}"(ptr, ptr, ptr)
define i64 @{symbol}(ptr %words) {{
  %result = alloca i64
  %exception = alloca ptr
  store i64 0, ptr %result
  %status = call i32 @"{inner}"(ptr %result, ptr %exception, ptr %words)
  switch i32 %status, label %failed [i32 0, label %done i32 -2, label %done]
done:
  %value = load i64, ptr %result
  ret i64 %value
failed:
  ret i64 -1
}}
"""


def _numba_type(declared: Declared, real: Real) -> types.Type:
    """Give Numba's type for a declared one, in an entry's version for one float type."""
    if isinstance(declared, TupleOf):
        fields = [_numba_type(each, real) for each in declared.fields.values()]
        return types.BaseTuple.from_types(fields, declared.kind)
    if isinstance(declared, ArrayOf | RecordOf):
        item = numba.from_dtype(np.dtype(real if declared.dtype is REAL else declared.dtype))
        return types.Array(item, declared.ndim, "C") if isinstance(declared, ArrayOf) else item
    return _NUMBERS[declared]


def _read(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    """Emit the code that builds a value of some type from the next words."""
    if isinstance(kind, types.BaseTuple):
        fields = [_read(context, builder, each, words) for each in kind]
        return context.make_tuple(builder, kind, fields)
    word = next(words)
    if isinstance(kind, types.Array):
        shape = [next(words) for _ in range(kind.ndim)]
        return make_array(context, builder, kind, word, shape)[0]
    if isinstance(kind, types.Record):
        next(words)  # the length of its array
        return builder.inttoptr(word, context.get_value_type(kind))
    if kind == types.float64:
        return builder.bitcast(word, ir.DoubleType())
    return context.cast(builder, word, types.int64, kind)


def _c_function(entry: Entry[..., Any], real: Real) -> llvm.ModuleRef:
    """Give an LLVM module with one version of an entry, and all that it calls."""
    function = entry.function
    arguments = types.Tuple([_numba_type(each, real) for each in declared_types(function).values()])

    def unpack(words: Any) -> Any:
        """Stand for the reading of the arguments."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = (builder.load(builder.gep(values[0], [ir.IntType(64)(k)])) for k in count())
        return _read(context, builder, arguments, words)

    define(unpack, lambda words: (arguments(words), emit))
    link_into_callers(function, False)
    version = translate(
        lambda words: function(*unpack(words)), (types.CPointer(types.int64),), True
    )
    version.library.finalize()
    module = version.library._final_module.clone()
    outer = _C_FUNCTION.format(inner=version.fndesc.llvm_func_name, symbol=entry.symbol(real))
    module.link_in(llvm.parse_assembly(outer))
    return module


@global_compiler_lock  # type: ignore[untyped-decorator]
def translate_entries(module_name: str, real: Real) -> bytes:
    """Give, as LLVM bitcode, a module's entries for one float type, or those that have none."""
    gc.disable()  # The collector would walk Numba's many objects again and again.
    entries = entries_of(import_module(module_name), real)
    for function, inline in MARKED.items():
        link_into_callers(function, inline)
    whole, *others = (_c_function(entry, real) for entry in entries)
    for other in others:
        whole.link_in(other)
    return bytes(whole.as_bitcode())
