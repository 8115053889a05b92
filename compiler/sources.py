"""Finding what there is to compile, and which files each part depends on."""

import ast
import sys
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Real: TypeAlias = np.dtype[Any] | None
"""The float type of an entry's version, or None for an entry that has only one."""

ROOT = Path(__file__).parents[1]
MARKS = {"entry", "helper", "inlined"}
OWN_FILES = ("entries", "operations", "targets", "translation", "vectors")


class Unit(NamedTuple):
    """The entries of one module for one float type, which are compiled and cached together."""

    module: str
    real: Real
    sources: list[str]  # every file that its code depends on, relative to the root


def import_afresh() -> None:
    """Let the package's modules be imported without its ``__init__``, which needs them built."""
    for name in [name for name in sys.modules if name.split(".")[0] == "duelsvm"]:
        del sys.modules[name]
    package = sys.modules["duelsvm"] = ModuleType("duelsvm")
    package.__path__ = [str(ROOT / "src" / "duelsvm")]


def entries_of(module: ModuleType, real: Real) -> list[Any]:
    """List a module's entries that have a version for a float type; for None, the others."""
    from duelsvm.native.calling import Entry, declared_types, has_reals

    return [
        entry
        for entry in vars(module).values()
        if isinstance(entry, Entry) and entry.function.__module__ == module.__name__
        if any(map(has_reals, declared_types(entry.function).values())) == (real is not None)
    ]


def refuse_assignment_expressions(paths: Iterable[Path]) -> None:
    """Stop at a ``:=`` in a compiled function. Numba would translate it wrongly, in silence."""
    for path in paths:
        for function in ast.walk(ast.parse(path.read_bytes())):
            decorators = getattr(function, "decorator_list", [])
            if MARKS.isdisjoint(map(ast.unparse, decorators)):
                continue
            for node in ast.walk(function):
                if isinstance(node, ast.NamedExpr):
                    raise SystemExit(f"{path}:{node.lineno}: compiled code cannot use :=.")


def find_units(more_modules: Iterable[str] = ()) -> list[Unit]:
    """List the units, those with the most source first."""
    source = ROOT / "src"
    marked = [path for path in sorted(source.rglob("*.py")) if b"\n@entry" in path.read_bytes()]
    names = [".".join(path.relative_to(source).with_suffix("").parts) for path in marked]
    units = []
    for name in [*names, *more_modules]:
        # A module depends on whatever importing it alone brings in.
        import_afresh()
        module = import_module(name)
        used = [each for key, each in sys.modules.items() if key.startswith("duelsvm.")]
        paths = {Path(str(each.__file__)).relative_to(ROOT).as_posix() for each in (module, *used)}
        sources = sorted(paths | {f"compiler/{own}.py" for own in OWN_FILES})
        reals = (None, *import_module("duelsvm.native.calling").REAL_TYPES)
        units += [Unit(name, real, sources) for real in reals if entries_of(module, real)]
    return sorted(units, key=lambda unit: -len(unit.sources))
