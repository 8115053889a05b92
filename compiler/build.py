"""Building a folder of libraries.

Each unit is translated to LLVM bitcode once, and optimised into an object file for each instruction
set. Both are cached under a digest of their sources. The objects are then linked into libraries.
"""

import json
import multiprocessing
import os
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any

from compiler.sources import ROOT, Unit, find_units, import_afresh, refuse_assignment_expressions
from compiler.targets import PLATFORMS, X86_CPUS, emit_object, link

IN_PLACE = ROOT / "src" / "duelsvm" / "native" / "lib"
CACHE = ROOT / "build" / "units"
PROBE_MODULE = "duelsvm.native.processor"
TOOLS = ("numba", "llvmlite", "ziglang")  # A new version of any of them rebuilds everything.
MAX_WORKERS = 4  # More would only wait for the solver's units.


def _start_worker(checked: bool) -> None:
    """Keep the builder's processor and Numba settings out of the code."""
    for name in [name for name in os.environ if name.startswith("NUMBA_")]:
        del os.environ[name]
    os.environ.update(NUMBA_CPU_NAME="generic", NUMBA_BOUNDSCHECK=str(int(checked)))
    import_afresh()


def _keep(path: Path, content: bytes) -> None:
    """Write a file whole or not at all, as other builds may share the cache."""
    draft = path.with_name(f"{path.name}.{os.getpid()}")
    draft.write_bytes(content)
    draft.replace(path)


def _translate(path: Path, unit: Unit) -> None:
    from compiler.entries import translate_entries

    _keep(path, translate_entries(unit.module, unit.real))


def _optimise(path: Path, bitcode: Path, platform: str, isa: str) -> None:
    _keep(path, emit_object(bitcode.read_bytes(), PLATFORMS[platform], isa))


def _make_missing(pool: Executor, make: Callable[..., None], recipes: dict[Path, Any]) -> None:
    """Call ``make(path, *recipe)`` for each path that the cache lacks."""
    missing = [(path, *recipe) for path, recipe in recipes.items() if not path.exists()]
    list(pool.map(make, *zip(*missing, strict=True)))


def build(
    folder: Path,
    platform: str,
    isas: Sequence[str] = (),
    checked: bool = False,
    modules: Sequence[str] = (),
) -> None:
    """Bring a folder of libraries up to date. `modules` have entries from outside the package."""
    target = PLATFORMS[platform]
    units = find_units(modules)
    from duelsvm.native.library import MANIFEST, PROBE, digest

    # Each library has an instruction set and some units. The probe must run on any processor.
    probe = [unit for unit in units if unit.module == PROBE_MODULE]
    numerics = [unit for unit in units if unit.module != PROBE_MODULE]
    libraries = {isa: (isa, numerics) for isa in isas or target.cpus}
    if target.cpus is X86_CPUS:
        libraries[PROBE] = "baseline", probe

    sources = sorted({path for unit in units for path in unit.sources})
    names = {name: name + target.suffix for name in libraries}
    tools = {name: version(name) for name in TOOLS}
    facts = {
        "tools": tools,
        "platform": platform,
        "checked": checked,
        "libraries": names,
        "sources": sources,
    }
    manifest = json.dumps(facts | {"digest": digest(ROOT, sources)}, indent=1)
    is_whole = all((folder / name).exists() for name in (MANIFEST, *names.values()))
    if is_whole and (folder / MANIFEST).read_text() == manifest:
        return

    refuse_assignment_expressions(ROOT / path for path in sources)
    tools_key = "-".join(tools.values()) + ("-checked" if checked else "")
    translations = {}
    objects = {}
    parts = {name: list[Path]() for name in libraries}
    for name, (isa, own_units) in libraries.items():
        for unit in own_units:
            key = f"{unit.module}-{unit.real}-{tools_key}-{digest(ROOT, unit.sources)}"
            bitcode = CACHE / f"{key}.bc"
            part = CACHE / f"{key}-{platform}-{isa}.o"
            translations[bitcode] = [unit]
            objects[part] = [bitcode, platform, isa]
            parts[name].append(part)
    CACHE.mkdir(parents=True, exist_ok=True)
    n_workers = min(MAX_WORKERS, os.cpu_count() or 1)
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(n_workers, context, _start_worker, (checked,)) as pool:
        _make_missing(pool, _translate, translations)
        _make_missing(pool, _optimise, objects)

    shutil.rmtree(folder, ignore_errors=True)  # Writing over a loaded library would crash its user.
    folder.mkdir(parents=True)
    for name, file_name in names.items():
        link(parts[name], target, folder / file_name)
    (folder / MANIFEST).write_text(manifest)
