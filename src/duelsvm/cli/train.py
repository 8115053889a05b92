"""``duelsvm train``: read a table, build one estimator, fit it, save it, score it and print.

The estimator is an `AutoClassifier`, or with ``--no-auto`` a `Recipe`. Both give a `pipeline_`,
which is the model that is saved. If rows were held out, its setting is first fitted on them too.
"""

import logging
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.base import clone

from duelsvm.cli import options as shared
from duelsvm.cli.console import check_output, show_json, write_figure
from duelsvm.cli.like import kept_flags, rematch
from duelsvm.cli.summary import Summary, count_rows, measure, save_report
from duelsvm.evaluation.scores import Evaluation, Score, check_metric, evaluate, judge
from duelsvm.evaluation.suspects import write_out_of_fold
from duelsvm.evaluation.training_rows import filter_of
from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.dataset import Dataset, Roles, from_table
from duelsvm.formats.model_file import load, save
from duelsvm.formats.output import is_stream
from duelsvm.formats.several import read_datasets
from duelsvm.formats.sources import naming
from duelsvm.formats.spread import SpreadTable
from duelsvm.models.cells import CellClassifier
from duelsvm.models.classifier import Classifier
from duelsvm.models.compress import check_vector_count, compress
from duelsvm.models.kernel_classifier import KernelClassifier
from duelsvm.models.open_set import OpenSetClassifier
from duelsvm.models.prediction import costs_by_class
from duelsvm.models.table_model import TablePipeline
from duelsvm.search.auto import AutoClassifier
from duelsvm.search.grouping import grouped
from duelsvm.search.metrics import Metric
from duelsvm.search.recipe import Recipe
from duelsvm.search.refit import refit
from duelsvm.search.rows import Rows
from duelsvm.table.encoder import quiet_encoding
from duelsvm.table.labels import matched_costs
from duelsvm.table.pipeline import remember, schema_of, unwrap
from duelsvm.table.unfamiliar import expecting_unfamiliar_rows
from duelsvm.training.progress import progress_lines
from duelsvm.training.splits import ForwardFolds, Splits, stratified_sample

logger = logging.getLogger(__name__)

SCORED_ROWS = 20_000  # of the training rows, to compare a compressed model with the full one


@dataclass(frozen=True, kw_only=True)
class Flags:
    """The command's own flags. Those of reading, and the SVM's parameters, are not among them."""

    data: tuple[str, ...]
    output: str
    like: str | None
    auto: bool
    scale: str
    scoring: str | None
    max_time: float | None
    costs: dict[str, float]
    test_size: float | None
    nested: bool
    cell_size: int | None
    max_vectors: int | None
    reject_rate: float | None
    unknown_label: str | None
    scheduler: str | None
    report: str | None
    plot: str | None
    out_of_fold: str | None
    as_json: bool

    @property
    def files(self) -> str:
        """The data, as a message names it."""
        return ", ".join(self.data)

    @property
    def source(self) -> str:
        """The data, as the model names it: without any folders."""
        return ", ".join(Path(spec).name for spec in self.data)


def run(reading: ReadOptions, roles: Roles, learner: str, **options: Any) -> None:
    """Run the command. Whatever is not one of the `Flags` is a parameter of the SVM."""
    shared.check_learners([learner], options)
    flags = _take_flags(options, learner)
    svm = shared.build_classifier(learner, options | {"max_time": flags.max_time})

    with shared.on_cluster(flags.scheduler), progress_lines(), expecting_unfamiliar_rows():
        # Read, and refuse now whatever would fail only after the fit.
        dataset, train, test, spread = _read(flags, reading, roles, svm.random_state)
        if not shared.was_given("output"):
            _check_default_output(flags, dataset)
        metric = _metric(flags, svm, dataset.rows)
        folds = train.split(svm.cv, svm.random_state).usable(train.labels)
        check_metric(metric, train, test, folds)

        # Build one estimator, and fit it. That model is the one to score.
        start = time.perf_counter()
        estimator = _build_estimator(flags, roles, svm, dataset, metric)
        with naming(flags.files):
            fitted = _fit(estimator, train, flags)
            dataset.teach_layout(fitted.pipeline_[0])
            full = spread.refit(fitted.pipeline_) if spread else fitted.pipeline_
            scored = _finished(full, train, metric, flags)

            # The one to keep knows the test rows too. Save it at once, so that no fault loses it.
            whole = full
            model = scored
            if test:
                whole = _on_all_rows(full, dataset, flags.data[0] if spread else None)
                model = _finished(whole, dataset.rows, metric, flags)
        seconds = time.perf_counter() - start
        seen = None if spread else filter_of(model, dataset.rows)
        for each in (whole, model):
            remember(each, scoring=metric.name, source=flags.source, flags=kept_flags(), seen=seen)
        if not is_stream(flags.output):
            save(model, flags.output)

        # Score, and save the model again with its scores.
        uses = dataset.column_uses(model[0])
        n_rows = count_rows(scored)
        summary = Summary(model, fitted, metric, dataset.rows, n_rows, uses, flags.output)
        tuning = fitted._tuning
        if tuning:
            summary.tuned = Score.best_of(
                metric, tuning.scores, train, tuning.splits, tuning.n_settings, tuning.n_scored
            )
        if test:
            summary.tested = evaluate(metric, [(scored, train, test)])
        if test and flags.like:
            summary.old_model = rematch(flags.like, scored, metric, train, test)
        if flags.nested or (flags.report and not test):
            summary.nested = _evaluate_nested(estimator, train, folds, flags, metric)
        evaluations = [it for it in (summary.tested, summary.nested) if it]
        summary.verdict = judge(scored, evaluations, tuned=summary.tuned, train=train)
        if flags.max_vectors:
            rows = test or train.take(stratified_sample(train.labels, SCORED_ROWS))
            summary.compression = {
                "before": measure(whole, _with_costs(full, metric), rows, metric),
                "after": measure(model, scored, rows, metric),
            }
        summary.give_to_model()
        save(model, flags.output)

    # Print.
    if flags.as_json:
        show_json(summary.fields())
    else:
        summary.show()
    logger.info(f"Trained in {seconds:.1f} s.")
    try:
        if flags.report:
            source = _source_of_rows(roles, None if test else len(folds))
            save_report(model, evaluations[0], summary.verdict, source, flags.report)
        if flags.plot:
            _save_plot(summary, flags.plot)
        if flags.out_of_fold:
            assert isinstance(fitted, AutoClassifier)
            write_out_of_fold(fitted, train, test, flags.out_of_fold)
    except OSError as error:
        error.add_note(f"The model was saved to {flags.output}.")
        raise


def _take_flags(options: dict[str, Any], learner: str) -> Flags:
    """Remove the command's own flags, and refuse those that contradict one another."""
    chosen = [flag for flag in shared.AUTO_CHOOSES if shared.was_given(flag.lstrip("-"))]
    if learner == "logistic":
        chosen.append("--learner logistic")
    if options["auto"] is None:
        options["auto"] = not chosen
    elif options["auto"] and chosen:
        raise click.UsageError(f"--auto chooses {chosen[0]} by itself, so leave one of them out.")
    if options["plot"] and not shared.names_to_tune(options):
        raise click.UsageError("--plot shows the tuning, so leave out -C or --gamma.")
    flags = Flags(**shared.take_fields(Flags, options))
    if flags.out_of_fold and not flags.auto:
        raise click.UsageError("--out-of-fold needs the automatic model.")

    inputs = (*flags.data, flags.like)
    check_output(flags.output, *inputs)
    check_output(flags.plot, *inputs, flags.output, figure=True)
    check_output(flags.report, *inputs, flags.output, flags.plot)
    check_output(flags.out_of_fold, *inputs, flags.output, flags.plot, flags.report)
    exclusive = {
        "--cell-size": flags.cell_size,
        "--max-vectors": flags.max_vectors,
        "--reject-rate": flags.reject_rate,
    }
    given = [flag for flag, value in exclusive.items() if value is not None]
    if len(given) > 1:
        raise click.UsageError(f"{given[0]} and {given[1]} cannot be combined.")
    if flags.unknown_label is not None and flags.reject_rate is None:
        raise click.UsageError("--unknown-label needs --reject-rate.")
    if flags.unknown_label is not None and not flags.unknown_label.strip():
        raise click.UsageError("--unknown-label cannot be empty.")
    return flags


def _read(
    flags: Flags, reading: ReadOptions, roles: Roles, seed: int | None
) -> tuple[Dataset, Rows, Rows | None, SpreadTable | None]:
    """Give the data set, the rows to tune on, any test rows, and any table that is on a cluster."""
    if not (flags.scheduler and flags.cell_size and any(Path(it).is_dir() for it in flags.data)):
        dataset = read_datasets(flags.data, reading, roles)
        with naming(flags.files):
            rows = grouped(dataset.rows, getattr(dataset.encoder, "use", ()))
            dataset = replace(dataset, rows=rows)
            if not flags.test_size:
                return dataset, rows, None, None
            ((own, held_out),) = rows.split(flags.test_size, seed)
        return dataset, rows.take_for_training(own), rows.take(held_out), None

    # A folder's rows stay with Dask's workers. Only samples come here, to tune and to test on.
    if roles.groups or roles.time or roles.words or flags.out_of_fold:
        raise ValueError(
            "--out-of-fold, --groups, --time and --words need all the rows here, so leave out "
            "--scheduler."
        )
    if len(flags.data) > 1:
        raise ValueError("A cluster reads one folder. Put all the Parquet files in it.")
    with naming(flags.files):
        spread = SpreadTable(flags.data[0], flags.test_size, seed)
        dataset = from_table(spread.sample(is_test=False), roles)
        test = from_table(spread.sample(is_test=True), roles).rows if flags.test_size else None
    logger.info(
        f"The columns, the tuning and the scores go by a sample of {len(dataset.rows):,} rows."
    )
    return dataset, dataset.rows, test, spread


def _check_default_output(flags: Flags, dataset: Dataset) -> None:
    """Refuse to replace a file that the user never named, unless it is a model of the same data."""
    if not Path(flags.output).exists():
        return
    with suppress(ValueError, OSError):  # It is no model.
        earlier = unwrap(load(flags.output))
        # Different tables often share a name, such as train.csv.
        columns = set(getattr(schema_of(earlier), "file_columns_", ()))
        is_alike = len(columns.intersection(dataset.file_columns)) >= 0.75 * len(columns)
        if earlier.origin.source == flags.source and is_alike:
            return
    raise ValueError(
        f"{flags.output} is already there, and was not trained on {flags.files}. "
        f"Choose another name with -o, or replace it with -o {flags.output}."
    )


def _metric(flags: Flags, svm: KernelClassifier, rows: Rows) -> Metric:
    """Check the flags that depend on the classes, and give the score to aim at, with any costs."""
    classes = np.unique(rows.y)
    unknown_label = flags.unknown_label or "unknown"
    if flags.reject_rate is not None and unknown_label in classes:
        raise ValueError(
            f"{unknown_label!r} is a class of {flags.files}. Choose another --unknown-label."
        )
    if flags.max_vectors:
        check_vector_count(flags.max_vectors, len(classes))
    costs = matched_costs(flags.costs, classes)
    if costs:
        costs_by_class(costs, classes)  # refuses a label that is no class
        return Metric.named(flags.scoring, rows.y, costs)  # by default, the mean cost
    usual = "balanced_accuracy" if svm.class_weight else "accuracy"
    return Metric.named(flags.scoring or usual, rows.y)


def _build_estimator(
    flags: Flags, roles: Roles, svm: KernelClassifier, dataset: Dataset, metric: Metric
) -> AutoClassifier | Recipe:
    """Turn the flags into one unfitted estimator."""
    svm = clone(svm)
    if flags.auto or flags.costs or flags.report or metric.needs_probabilities:
        svm.probability = True
    classifier: Classifier = svm
    if flags.cell_size:
        classifier = CellClassifier(svm, flags.cell_size)
    elif flags.reject_rate is not None:
        classifier = OpenSetClassifier(svm, flags.reject_rate, flags.unknown_label or "unknown")

    verbose = sys.stderr.isatty()
    if flags.auto:
        svm.max_time = None  # The limit is the search's: a fit that was cut short is of no use.
        cv = svm.cv if shared.was_given("cv") else None
        scoring = metric if flags.scoring or flags.costs else None
        return AutoClassifier(classifier, scoring, cv, flags.max_time, dataset.encoder, verbose)
    return Recipe(
        classifier,
        clone(dataset.encoder).set_params(scale=flags.scale),
        metric,
        svm.cv,
        tuned=shared.names_to_tune(click.get_current_context().params),
        always_scores=bool(flags.as_json or flags.scoring or roles.groups or roles.time),
        warns_if_long=not flags.scheduler,
        verbose=verbose,
    )


def _fit(estimator: AutoClassifier | Recipe, rows: Rows, flags: Flags) -> AutoClassifier | Recipe:
    """Fit a clone, which validates on later rows if the rows have times."""
    estimator = clone(estimator)
    if rows.is_timed:
        assert estimator.estimator is not None
        estimator.cv = ForwardFolds(estimator.estimator._svm.cv)
    if isinstance(estimator, Recipe):
        return rows.fit(estimator)

    estimator._may_use_cells = not flags.max_vectors
    if not estimator.verbose:
        logger.info("Learning which columns matter, and tuning...")
    if rows.fit(estimator)._tuning is None:
        logger.info("There were too few rows, or no time, to cross-validate; using the defaults.")
    return estimator


def _on_all_rows(model: TablePipeline, dataset: Dataset, folder: str | None) -> TablePipeline:
    """Fit a model's setting on the held-out rows too. A `folder` has them on a cluster."""
    logger.info("Fitting the chosen setting on all the rows...")
    if folder:
        return SpreadTable(folder, None, None).refit(model)
    model = refit(model, dataset.rows)
    dataset.teach_layout(model[0])
    return model


def _with_costs(model: TablePipeline, metric: Metric) -> TablePipeline:
    costs = metric.costs or {}
    known = {label: cost for label, cost in costs.items() if label in model.classes_}
    return model.with_costs(known) if known else model  # An outer fold may lack a class.


def _finished(model: TablePipeline, rows: Rows, metric: Metric, flags: Flags) -> TablePipeline:
    """Give a model of some rows any costs, and compress it if that was asked for."""
    model = _with_costs(model, metric)
    n_vectors = flags.max_vectors
    if not n_vectors:
        return model
    n_support = len(model[-1].support_)
    if n_support > n_vectors:
        logger.info(f"Compressing {n_support:,} vectors to {n_vectors:,}...")
    small: TablePipeline = compress(
        model, rows.X, rows.y, n_vectors, sample_weight=rows.weights, groups=rows.groups
    )
    return small


def _evaluate_nested(
    estimator: AutoClassifier | Recipe, rows: Rows, folds: Splits, flags: Flags, metric: Metric
) -> Evaluation:
    """Score in a way that tuning cannot flatter: all of training is repeated in outer folds."""
    if len(folds) < 2:
        raise ValueError("There are too few rows or groups for outer folds. The model was saved.")
    estimator = clone(estimator).set_params(verbose=False)
    trials = []
    for number, (own, held_out) in enumerate(folds, 1):
        logger.info(f"Training again without fold {number} of {len(folds)}...")
        train = rows.take_for_training(own)
        with quiet_encoding():
            model = _fit(estimator, train, flags).pipeline_
        trials.append((_finished(model, train, metric, flags), train, rows.take(held_out)))
    return evaluate(metric, trials)


def _save_plot(summary: Summary, path: str) -> None:
    from duelsvm.evaluation.plots import search_scores, warps  # It imports matplotlib.

    if isinstance(summary.fitted, AutoClassifier):
        write_figure(warps(summary.model), path)
    elif hasattr(summary.fitted, "search_"):
        write_figure(search_scores(summary.fitted.search_), path)


def _source_of_rows(roles: Roles, n_outer_folds: int | None) -> str:
    """Tell a report's reader why its rows are a fair test."""
    source = (
        "They were held out before any tuning, and answered by a model that had never seen them. "
        "The saved model has the same settings, and was then fitted on all the rows."
    )
    if n_outer_folds:
        source = (
            f"They are out-of-fold rows: training was repeated {n_outer_folds} times, "
            "tuning and all, and each row was answered by a model that had not seen it."
        )
    if roles.groups:
        return f"{source} No {roles.groups} was on both sides."
    if roles.time:
        return f"{source} They are later than the rows trained on."
    return source
