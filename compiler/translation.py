"""From Python to LLVM code that suits any target, by way of Numba's internals.

Numba would optimise every function together with all that it calls, so that a helper n calls deep
is compiled n times. Here functions only become LLVM code, which is optimised once, at the end.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar

from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

Definition = Callable[..., tuple[Any, Callable[..., Any]]]
"""Takes the types of a call's arguments, and gives its signature and what emits its code."""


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

    get_return_type = get_argument_type
    from_argument = as_return = from_return = as_argument


def _model_of_tuple(manager: Any, kind: Any) -> Any:
    """Pass our own named tuples whole, and leave others as Numba has them."""
    is_ours = kind.instance_class.__module__.startswith(("duelsvm.", "tests."))
    return (_WholeTuple if is_ours else models.TupleModel)(manager, kind)


register_model(types.NamedTuple)(_model_of_tuple)
register_model(types.Tuple)(_WholeTuple)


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


@cache
def translate(function: Callable[..., Any], arguments: tuple[Any, ...], inline: bool) -> Any:
    """Translate a function for one set of argument types."""
    flags = _Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    # Compiled code allocates nothing, so it needs no reference counts.
    flags.nrt = False
    flags.error_model = "numpy"
    flags.forceinline = inline
    context = cpu_target.target_context
    library = _Fragment(context.codegen(), function.__name__)
    translator = _Compiler(cpu_target.typing_context, context, library, arguments, None, flags, {})
    return translator.compile_extra(function)


def define(function: Callable[..., Any], definition: Definition) -> None:
    """Say what a call to a Python function means in compiled code."""

    class Typing(AbstractTemplate):  # type: ignore[misc]
        key = function
        prefer_literal = True

        def generic(self, arguments: tuple[Any, ...], keywords: Any) -> Any:
            return definition(*arguments)[0]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return definition(*signature.args)[1](context, builder, signature, values)

    infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(lower)


def defines(module: Any) -> Callable[[Definition], Definition]:
    """Make a decorator that defines the operation of the same name in a module."""

    def register(definition: Definition) -> Definition:
        define(getattr(module, definition.__name__.lstrip("_")), definition)
        return definition

    return register


@cache
def link_into_callers(function: Callable[..., Any], inline: bool) -> None:
    """Let compiled code call a Python function, with positional arguments."""

    def definition(*arguments: Any) -> Any:
        version = translate(function, tuple(map(types.unliteral, arguments)), inline)

        def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            context.add_linking_libs([version.library])
            return context.call_internal(builder, version.fndesc, signature, values)

        return version.signature, call

    define(function, definition)
