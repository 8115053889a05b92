"""How running compiled code hears from Python, and calls it, without holding the GIL."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from duelsvm.core.arrays import counters

SIGNALS = counters(
    "stop",  # set by another thread; must stay the first field
    "finished",  # duels done so far, for the progress bar
    "team",  # address of a callback that shares out gradient updates, or 0
)


def _stop_requested(typing: Any, signals: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flag = builder.bitcast(values[0], ir.IntType(64).as_pointer())
        # An atomic load, as the compiler would hoist a plain one out of the loop.
        value = builder.load_atomic(flag, "monotonic", 8)
        return builder.icmp_signed("!=", value, value.type(0))

    return types.boolean(signals), emit


def _call_address(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        procedure = ir.FunctionType(ir.VoidType(), []).as_pointer()
        builder.call(builder.inttoptr(values[0], procedure), [])

    return types.void(address), emit


stop_requested: Any = intrinsic(_stop_requested)
call_address: Any = intrinsic(_call_address)
