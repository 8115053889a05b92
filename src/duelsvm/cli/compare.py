"""``duelsvm compare``."""

import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import joblib
from sklearn.base import clone

from duelsvm.cli import options as shared
from duelsvm.cli.console import check_output, lines_of_progress, listener, show
from duelsvm.evaluation.compare import Comparison, compare, peer_named
from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.dataset import Roles, read_dataset
from duelsvm.formats.output import inert, replacing
from duelsvm.search.auto import AutoClassifier
from duelsvm.search.metrics import needs_probabilities
from duelsvm.strategies.row_loop import PAIRWISE, STRATEGIES
from duelsvm.table.columns import marked_as_words
from duelsvm.table.values import listed
from duelsvm.workflow.listener import Listener

logger = logging.getLogger(__name__)

# Comparing methods on files, in a way that can be interrupted and taken up again.


def _short_names(specs: tuple[str, ...]) -> dict[str, str]:
    """Name each data set by its file, or by its whole path where that would be ambiguous."""
    names = [re.sub(r"(\.\w+)?(\.gz|\.bz2|\.xz)?$", "", Path(spec).name, count=1) for spec in specs]
    return {
        spec if names.count(name) > 1 else name: spec
        for name, spec in zip(names, specs, strict=True)
    }


def _distinct_on_two_classes(
    methods: dict[str, Any],
    keeps_all: bool,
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
        logger.info(f"With two classes there is one duel, so strategies cannot differ.{left_out}")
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
    has_auto = any(isinstance(it, AutoClassifier) for it in methods.values())
    tables = {
        name: read_dataset(spec, options, roles, has_auto)
        for name, spec in _short_names(data).items()
    }
    if all(len(set(it.labels)) == 2 for it in tables.values()):
        methods = _distinct_on_two_classes(
            methods,
            keeps_all,
        )
    scratch = None
    if arguments.get("checkpoint") is None and len(tables) > 1 and os.access(folder, os.W_OK):
        scratch = arguments["checkpoint"] = (
            folder / f".duelsvm-compare-{joblib.hash(list(methods))[:8]}"
        )
        if scratch.exists():
            logger.info(f"Resuming from {scratch}.")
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


def run(
    data: tuple[str, ...],
    report: str | None,
    output: str | None,
    auto: bool,
    peers: list[str],
    tune: bool,
    checkpoint: str | None,
    learners: list[str],
    memberships: list[str],
    strategies: list[str],
    **options: Any,
) -> None:
    """Run the command."""
    check_output(report, data)
    check_output(output, [*data, *filter(None, [report])])
    shared.check_learners(learners, options)

    read_options, roles = shared.take_read_options(options), shared.take_roles(options)
    scoring = shared.take_scoring(options)
    options["probability"] = needs_probabilities(scoring) or None
    scale, scheduler, cv = (options.pop(name) for name in ("scale", "scheduler", "cv"))
    methods, usual = {}, ["max_wins"] if auto or peers else PAIRWISE
    for learner, membership, strategy in product(learners, memberships, strategies or usual):
        parts = (
            [learner] * (learners != ["svm"]) + [strategy] + [membership] * (membership != "none")
        )
        own = {"strategy": strategy, "membership": None if membership == "none" else membership}
        methods[" ".join(parts)] = shared.build_classifier(learner, options | own)
    if auto:
        svm = clone(next(iter(methods.values()))).set_params(probability=True, max_time=None)
        methods["auto"] = AutoClassifier(svm, max_time=options["max_time"])
    methods |= {
        name: peer_named(name, options["class_weight"], options["n_jobs"]) for name in peers
    }
    tune = tune or auto or bool(peers)  # or the plain recipe would lose unfairly
    if (not_given := shared.names_to_tune(options)) and not tune:
        logger.info(
            f"Using the default {' and '.join(sorted(not_given))}; --tune would choose better."
        )
    run = comparing_tables(
        methods,
        data,
        read_options,
        roles,
        listener(),
        Path(report or ".").parent,
        keeps_all=bool(strategies),
        cv=cv,
        tune=tune and not_given,
        random_state=options["random_state"],
        scale=scale,
        checkpoint=checkpoint,
        scoring=scoring,
    )
    with shared.on_cluster(scheduler), lines_of_progress(), run as comparison:
        if report:
            command = "Command", shared.command_line()
            replace(comparison, record=(command, *comparison.record)).report(report)
            logger.info(f"Wrote {report}.")
        if output:
            with replacing(output, text=True) as file:
                folds = comparison.folds
                folds = folds.assign(dataset=folds["dataset"].map(inert))
                folds.to_csv(file, index=False, lineterminator="\n")
        show(comparison)
