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
from sklearn.base import clone

from duelsvm.columns.names import listed
from duelsvm.columns.prose import marked_as_words
from duelsvm.columns.usefulness import Notify
from duelsvm.evaluation.comparison import compare
from duelsvm.evaluation.results import Comparison
from duelsvm.io.data.layout import ReadOptions
from duelsvm.io.training_data import Roles, read_dataset
from duelsvm.strategies.catalogue import STRATEGIES
from duelsvm.tuning.auto.classifier import AutoClassifier
from duelsvm.workflow.listener import Listener


def _short_names(specs: tuple[str, ...]) -> dict[str, str]:
    """Name each data set by its file, or by its whole path where that would be ambiguous."""
    names = [re.sub(r"(\.\w+)?(\.gz|\.bz2|\.xz)?$", "", Path(spec).name, count=1) for spec in specs]
    return {
        spec if names.count(name) > 1 else name: spec
        for name, spec in zip(names, specs, strict=True)
    }


def _distinct_on_two_classes(
    methods: dict[str, Any], keeps_all: bool, notify: Notify
) -> dict[str, Any]:
    """Keep one of the methods that differ only in how they would order their one duel."""
    kept: dict[str, str] = {}
    for name, model in methods.items():
        if not hasattr(model, "strategy"):
            kept[name] = name
            continue
        is_own = STRATEGIES[model.strategy].needs_sigmoids  # Its sigmoid moves the boundary.
        kept.setdefault(
            repr(clone(model).set_params(strategy=model.strategy if is_own else "max_wins")), name
        )
    if same := [name for name in methods if name not in kept.values()]:
        left_out = f" Leaving out {listed(same)}." * (not keeps_all)
        notify(f"With two classes there is one duel, so strategies cannot differ.{left_out}")
    return methods if keeps_all else {name: methods[name] for name in kept.values()}


@contextmanager
def comparing_tables(
    methods: dict[str, Any],
    data: tuple[str, ...],
    options: ReadOptions,
    roles: Roles,
    listener: Listener,
    folder: Path,
    keeps_all: bool,
    **arguments: Any,
) -> Iterator[Comparison]:
    """Run `compare`. Finished data sets are kept in a folder until the results have been used."""

    def notify_about(name: str, message: str) -> None:
        listener.notify(f"{name}: {message}")

    has_auto = any(isinstance(it, AutoClassifier) for it in methods.values())
    tables = {
        name: read_dataset(spec, options, roles, partial(notify_about, name), has_auto)
        for name, spec in _short_names(data).items()
    }
    if all(len(set(it.labels)) == 2 for it in tables.values()):
        methods = _distinct_on_two_classes(methods, keeps_all, listener.notify)
    scratch = None
    if arguments.get("checkpoint") is None and len(tables) > 1 and os.access(folder, os.W_OK):
        scratch = arguments["checkpoint"] = (
            folder / f".duelsvm-compare-{joblib.hash(list(methods))[:8]}"
        )
        if scratch.exists():
            listener.notify(f"Resuming from {scratch}.")
    yield compare(
        methods,
        {name: (marked_as_words(it.features, it.words), it.labels) for name, it in tables.items()},
        verbose=listener.shows_progress,
        groups={name: it.groups for name, it in tables.items() if not it.is_timed},
        times={name: it.groups for name, it in tables.items() if it.is_timed},
        sample_weight={name: it.weights for name, it in tables.items()},
        **arguments,
    )
    if scratch:
        shutil.rmtree(scratch, ignore_errors=True)
