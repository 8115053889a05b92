"""Compiling helper functions once, as part of the function that Python calls.

Numba optimises every function together with all that it calls, and turns the result into machine
code, so a helper n calls deep is compiled n times. Here a helper only becomes LLVM code, which
its outermost caller optimises. That cuts the first run's wait to less than half.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model


class _Fragment(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever linked into other code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _WholeTuple(models.TupleModel):  # type: ignore[misc]
    """A tuple passed as one value. Numba would write code for every field of every array in it."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    def from_argument(self, builder: Any, value: Any) -> Any:
        return value


def _model_of_tuple(manager: Any, kind: Any) -> Any:
    is_ours = kind.instance_class.__module__.startswith("duelsvm.")
    return (_WholeTuple if is_ours else models.TupleModel)(manager, kind)


register_model(types.NamedTuple)(_model_of_tuple)


class _Flags(compiler.Flags):  # type: ignore[misc]
    """Flags that compare quickly. Numba does so for every overload of every operator it meets."""

    def __hash__(self) -> int:
        return hash(self.forceinline)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Flags) and vars(self) == vars(other)


class _Compiler(compiler.CompilerBase):  # type: ignore[misc]
    """Numba's compiler, with its passes put in order only once."""

    _passes: ClassVar[list[Any]] = []

    def define_pipelines(self) -> list[Any]:
        if not self._passes:
            self._passes.append(compiler.DefaultPassBuilder.define_nopython_pipeline(self.state))
        return self._passes


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Keep the garbage collector from walking Numba's many objects again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _translate(function: Callable[..., Any], arguments: tuple[Any, ...], inline: bool) -> Any:
    flags = _Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model, flags.forceinline = False, "numpy", inline
    context = cpu_target.target_context
    library = _Fragment(context.codegen(), function.__name__)
    translator = _Compiler(cpu_target.typing_context, context, library, arguments, None, flags, {})
    with _collector_paused():
        return translator.compile_extra(function)


def link_into_callers(function: Callable[..., Any], inline: bool) -> None:
    """Let compiled code call a Python function, with positional arguments."""
    versions: dict[tuple[Any, ...], Any] = {}

    class Typing(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: tuple[Any, ...], keywords: Any) -> Any:
            arguments = tuple(map(types.unliteral, arguments))
            if arguments not in versions:
                versions[arguments] = _translate(function, arguments, inline)
            return versions[arguments].signature

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        version = versions[signature.args]
        context.add_linking_libs([version.library])
        return context.call_internal(builder, version.fndesc, signature, values)

    infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(call)
