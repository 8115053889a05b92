"""Comparing methods on files, in a way that can be interrupted and taken up again."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import joblib

from duelsvm.evaluation.comparison import compare
from duelsvm.evaluation.results import Comparison
from duelsvm.io.data.layout import ReadOptions
from duelsvm.io.training_data import Roles, read_dataset
from duelsvm.workflow.listener import Listener


def _short_names(specs: tuple[str, ...]) -> dict[str, str]:
    """Name each data set by its file, or by its whole path where that would be ambiguous."""
    names = [re.sub(r"(\.\w+)?(\.gz|\.bz2|\.xz)?$", "", Path(spec).name, count=1) for spec in specs]
    return {
        spec if names.count(name) > 1 else name: spec
        for name, spec in zip(names, specs, strict=True)
    }


@contextmanager
def comparing_tables(
    methods: dict[str, Any],
    data: tuple[str, ...],
    options: ReadOptions,
    roles: Roles,
    listener: Listener,
    folder: Path,
    **arguments: Any,
) -> Iterator[Comparison]:
    """Run `compare`. Finished data sets are kept in a folder until the results have been used."""

    def notify_about(name: str, message: str) -> None:
        listener.notify(f"{name}: {message}")

    tables = {
        name: read_dataset(spec, options, roles, partial(notify_about, name))
        for name, spec in _short_names(data).items()
    }
    scratch = None
    if arguments.get("checkpoint") is None and len(tables) > 1 and os.access(folder, os.W_OK):
        scratch = arguments["checkpoint"] = (
            folder / f".duelsvm-compare-{joblib.hash(list(methods))[:8]}"
        )
        if scratch.exists():
            listener.notify(f"Resuming from {scratch}.")
    yield compare(
        methods,
        {name: (it.features, it.labels) for name, it in tables.items()},
        verbose=listener.shows_progress,
        groups={name: it.groups for name, it in tables.items() if not it.is_timed},
        times={name: it.groups for name, it in tables.items() if it.is_timed},
        sample_weight={name: it.weights for name, it in tables.items()},
        **arguments,
    )
    if scratch:
        shutil.rmtree(scratch, ignore_errors=True)
