"""``duelsvm compare``: methods on files, in a way that can be interrupted and taken up again."""

import logging
import os
import re
import shutil
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import joblib
from sklearn.base import BaseEstimator, clone

from duelsvm.cli import options as shared
from duelsvm.cli.console import check_output, show, showing_notices
from duelsvm.evaluation.compare import Procedure, run_comparison, type_columns
from duelsvm.evaluation.peers import peer_named
from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.dataset import Roles, read_dataset
from duelsvm.formats.output import inert, replacing
from duelsvm.formats.sources import naming
from duelsvm.search.auto import AutoClassifier
from duelsvm.search.metrics import Metric
from duelsvm.strategies.row_loop import PAIRWISE, STRATEGIES
from duelsvm.table.values import listed
from duelsvm.training.progress import progress_lines

logger = logging.getLogger(__name__)

Methods = dict[str, BaseEstimator]


def _svms(
    learners: list[str], memberships: list[str], strategies: list[str], options: dict[str, Any]
) -> Methods:
    """Build an SVM for each combination, named by what is not the default."""
    methods = {}
    for learner, membership, strategy in product(learners, memberships, strategies):
        name = strategy if learners == ["svm"] else f"{learner} {strategy}"
        own: dict[str, str | None] = {"strategy": strategy, "membership": None}
        if membership != "none":
            name += f" {membership}"
            own["membership"] = membership
        methods[name] = shared.build_classifier(learner, options | own)
    return methods


def _distinct_on_two_classes(methods: Methods, keeps_all: bool) -> Methods:
    """Keep one of the methods that differ only in how they would order their one duel."""
    first_of_kind: dict[str, str] = {}
    for name, model in methods.items():
        kind = name
        if hasattr(model, "strategy"):
            moves_boundary = STRATEGIES[model.strategy].needs_sigmoids
            kind = repr(model if moves_boundary else clone(model).set_params(strategy="max_wins"))
        first_of_kind.setdefault(kind, name)
    repeats = [name for name in methods if name not in first_of_kind.values()]
    if repeats:
        left_out = "" if keeps_all else f" Leaving out {listed(repeats)}."
        logger.info(f"With two classes there is one duel, so strategies cannot differ.{left_out}")
    return methods if keeps_all else {name: methods[name] for name in first_of_kind.values()}


def _short_names(specs: tuple[str, ...]) -> dict[str, str]:
    """Name each data set by its file, or by its whole path where that would be ambiguous."""
    names = [re.sub(r"(\.\w+)?(\.gz|\.bz2|\.xz)?$", "", Path(spec).name, count=1) for spec in specs]
    return {
        spec if names.count(name) > 1 else name: spec
        for name, spec in zip(names, specs, strict=True)
    }


def _scratch_folder(methods: Methods, report: str | None) -> Path | None:
    """Choose where to keep finished data sets until all the results have been written."""
    parent = Path(report or ".").parent
    if not os.access(parent, os.W_OK):
        return None
    folder = parent / f".duelsvm-compare-{joblib.hash(list(methods))[:8]}"
    if folder.exists():
        logger.info(f"Resuming from {folder}.")
    return folder


def run(
    data: tuple[str, ...],
    reading: ReadOptions,
    roles: Roles,
    report: str | None,
    output: str | None,
    auto: bool,
    peers: list[str],
    tune: bool,
    checkpoint: str | None,
    learners: list[str],
    memberships: list[str],
    strategies: list[str],
    scale: str,
    cv: int,
    scheduler: str | None,
    **options: Any,
) -> None:
    """Run the command."""
    check_output(report, *data)
    check_output(output, *data, report)
    learners = learners or ["svm"]
    shared.check_learners(learners, options)
    usual_scoring = "balanced_accuracy" if options["class_weight"] else "accuracy"
    scoring = options.pop("scoring") or usual_scoring

    # Beside other kinds of method, one strategy is enough, and untuned it would lose unfairly.
    has_rivals = auto or bool(peers)
    tune = tune or has_rivals
    usual_strategies = ["max_wins"] if has_rivals else list(PAIRWISE)
    options["probability"] = Metric(scoring).needs_probabilities or None
    methods = _svms(learners, memberships or ["none"], strategies or usual_strategies, options)
    if auto:
        svm = clone(next(iter(methods.values()))).set_params(probability=True, max_time=None)
        methods["auto"] = AutoClassifier(svm, max_time=options["max_time"])
    for name in peers:
        methods[name] = peer_named(name, options["class_weight"], options["n_jobs"])
    not_given = shared.names_to_tune(options)
    if not_given and not tune:
        names = " and ".join(sorted(not_given))
        logger.info(f"Using the default {names}; --tune would choose better.")
    procedure = Procedure(cv, options["random_state"], scoring, not_given if tune else False, scale)

    with shared.on_cluster(scheduler), progress_lines():
        datasets = {}
        typed = {}
        for name, spec in _short_names(data).items():
            with showing_notices(f"{name}: "):
                dataset = read_dataset(spec, reading, roles)
                with naming(spec):
                    typed[name] = type_columns(dataset.encoder, dataset.rows, methods)
            datasets[name] = dataset.rows
        if all(len(rows.classes) == 2 for rows in datasets.values()):
            methods = _distinct_on_two_classes(methods, keeps_all=bool(strategies))

        scratch = None
        if checkpoint is None and len(datasets) > 1:
            scratch = _scratch_folder(methods, report)
        comparison = run_comparison(
            methods, datasets, typed, procedure, checkpoint or scratch, sys.stderr.isatty()
        )

    if report:
        record = (("Command", shared.command_line()), *comparison.record)
        replace(comparison, record=record).report(report)
        logger.info(f"Wrote {report}.")
    if output:
        folds = comparison.folds.assign(dataset=comparison.folds["dataset"].map(inert))
        with replacing(output, text=True) as file:
            folds.to_csv(file, index=False, lineterminator="\n")
    show(comparison)
    if scratch:
        shutil.rmtree(scratch, ignore_errors=True)
