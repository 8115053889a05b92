"""``duelsvm train``."""

import time
import warnings
from pathlib import Path
from typing import Any

import click

from duelsvm.cli import options as shared
from duelsvm.cli.console import check_output, notify, show, show_facts, shows_progress, write_figure
from duelsvm.cli.results import show_json
from duelsvm.estimators.cells import CELL_SIZE
from duelsvm.estimators.compression import MAX_VECTORS
from duelsvm.strategies import STRATEGY_MODULES


def _cell_size(context: Any, parameter: Any, value: str | None) -> int | None:
    if value is None:
        return None
    if value.lower() == "auto":
        return CELL_SIZE
    if not value.isdecimal() or int(value) < 2:
        raise click.BadParameter(f"{value!r} is not a number of rows from 2, or auto.")
    return int(value)


@click.command()
@click.argument("data")
@click.option(
    "-o",
    "--output",
    metavar="MODEL",
    default="model.npz",
    show_default=True,
    help="Where to save the model.",
)
@shared.columns
@click.option(
    "--strategy",
    type=click.Choice(STRATEGY_MODULES, case_sensitive=False),
    help="[default: max_wins]",
)
@click.option(
    "--learner",
    type=click.Choice(shared.LEARNERS, case_sensitive=False),
    default="svm",
    show_default=True,
)
@click.option(
    "--membership",
    type=click.Choice(["density"]),
    is_flag=False,
    flag_value="density",
    help="Weigh down rows that lie among other classes.",
)
@click.option("--probability", is_flag=True, help="Calibrate, for predict --proba.")
@click.option(
    "--test-size",
    metavar="SHARE",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="Hold this share of the rows out before any tuning, and score on it.",
)
@click.option(
    "--cell-size",
    metavar="N|auto",
    callback=_cell_size,
    help="Fit local models on cells of up to N rows: for hundreds of thousands of rows, and more.",
)
@click.option(
    "--max-vectors",
    metavar="N",
    type=click.IntRange(2, MAX_VECTORS),
    help="Compress the model to N vectors: it is smaller, and predicts faster.",
)
@click.option(
    "--reject-rate",
    metavar="R",
    type=click.FloatRange(0, 1, max_open=True),
    help="Answer 'unknown' for unfamiliar rows, and so for this share of the known classes' rows.",
)
@click.option("--unknown-label", metavar="TEXT", help="That answer.  [default: unknown]")
@click.option("--plot", metavar="FILE", help="Plot the tuning's scores over C and gamma.")
@shared.model
@shared.folds
@shared.as_json
@shared.jobs
@shared.scheduler
@shared.reading
def train(
    data: str,
    output: str,
    learner: str,
    scale: str,
    test_size: float | None,
    cell_size: int | None,
    max_vectors: int | None,
    reject_rate: float | None,
    unknown_label: str | None,
    plot: str | None,
    as_json: bool,
    scheduler: str | None,
    **options: Any,
) -> None:
    """Train a model, tuning whichever of C and gamma is not given.

    The labels are the last column, unless --target names another.
    """
    check_output(output, [data])
    check_output(plot, [data, output], figure=True)
    shared.check_learners([learner], options)
    if not (to_tune := shared.names_to_tune(options)) and plot:
        raise click.UsageError("--plot shows the tuning, so leave out -C or --gamma.")

    exclusive = {
        "--cell-size": cell_size,
        "--max-vectors": max_vectors,
        "--reject-rate": reject_rate,
    }
    if len(given := [flag for flag, value in exclusive.items() if value is not None]) > 1:
        raise click.UsageError(f"{given[0]} and {given[1]} cannot be combined.")
    if unknown_label is not None and reject_rate is None:
        raise click.UsageError("--unknown-label needs --reject-rate.")
    if unknown_label is not None and not unknown_label.strip():
        raise click.UsageError("--unknown-label cannot be empty.")

    from duelsvm.cli import estimate, shrinking, training_rows, tuning
    from duelsvm.cli.description import describe
    from duelsvm.cli.summary import Summary, column_lines
    from duelsvm.estimators.cells.classifier import CellClassifier
    from duelsvm.estimators.compression.compressing import check_vector_count
    from duelsvm.estimators.open_set import OpenSetClassifier
    from duelsvm.estimators.queries import count_fitted_rows, svms_in
    from duelsvm.evaluation.scorers import Metric
    from duelsvm.io.model.model_file import save, with_encoder
    from duelsvm.training.data.folds import ForwardFolds

    read_options, roles = shared.take_read_options(options), shared.take_roles(options)
    wants_score = to_tune or as_json or options["scoring"] or roles.groups or roles.time
    scoring, svm = shared.take_scoring(options), shared.build_classifier(learner, options)
    model = CellClassifier(svm, cell_size) if cell_size else svm
    is_spread = scheduler and cell_size and Path(data).is_dir()
    read = training_rows.read_on_workers if is_spread else training_rows.read_here
    with shared.on_cluster(scheduler):
        encoder, fates, rows, whole, test = read(
            data, read_options, roles, scale, test_size, svm.random_state
        )
        if reject_rate is not None and (unknown := unknown_label or "unknown") in rows.y:
            raise ValueError(f"{unknown!r} is a class of {data}. Choose another --unknown-label.")
        if max_vectors:
            check_vector_count(max_vectors, len(set(rows.y)))
        metric = Metric.named(scoring, rows.y)
        tuning.check_metric(metric, rows.y)
        svm.probability |= metric.needs_probabilities
        split_by = " by time" if roles.time else " by group" if roles.groups else ""
        summary = Summary(metric, to_tune, len(test.y) if test else 0, split_by)
        if not (cell_size or scheduler):
            n_settings = estimate.SETTINGS_TRIED if to_tune else int(bool(wants_score))
            estimate.warn_if_long(svm, rows, n_settings, options["cv"])

        start = time.perf_counter()
        svm.set_params(cv=ForwardFolds(options["cv"]) if roles.time else options["cv"])
        if wants_score and (tuned := tuning.tune(model, to_tune, rows, metric)):
            summary.search, summary.cv = tuned
            model.set_params(**summary.search.best_params_)
        svm.set_params(verbose=shows_progress())
        if reject_rate is not None:
            model = OpenSetClassifier(svm, reject_rate, unknown)
        _fit_naming_columns(model, encoder, whole)
        full, model = model, shrinking.shrink(model, rows, max_vectors) if max_vectors else model
    closed = getattr(model, "estimator_", model)  # The scores are of the choice among classes.
    for each in (svm, *svms_in(model)):
        each.verbose, each.cv = False, options["cv"]
    seconds = time.perf_counter() - start
    save(with_encoder(encoder, model), output)

    summary.n_rows = count_fitted_rows(model)
    summary.test = tuning.score_held_out(closed, rows, test, metric) if test else None
    if test and closed is not model:
        summary.refused = float((model.predict(test.X) == unknown).mean())
    if max_vectors:
        scored = test or shrinking.some_of(rows)
        summary.sizes = [shrinking.measure(encoder, it, scored, metric) for it in (full, model)]
    summary.advise(tuning.never_predicted(closed, rows), bool(options["class_weight"]))
    if as_json:
        params = {"C": svm.C} | ({"gamma": model.gamma_} if model.gamma_ else {})
        show_json(summary.results() | {"params": params, "columns": fates, "model": output})
    else:
        saved = {"Saved": f"{output}, {summary.fitted_on()}"}
        show_facts(describe(encoder, model) | summary.facts() | saved)
        if fates:
            show("\nColumns")
            show_facts({f"  {name}": fate for name, fate in column_lines(fates).items()})
    notify(f"Trained in {seconds:.1f} s.")
    if plot and summary.search:
        from duelsvm.plots import search_scores

        write_figure(search_scores(summary.search), plot)


def _fit_naming_columns(classifier: Any, encoder: Any, rows: Any) -> None:
    """Fit on encoded rows, but have a warning speak of the file's columns and of --scale."""
    from duelsvm.training.diagnosis import EarlyStopWarning

    with warnings.catch_warnings(record=True, action="always") as caught:
        rows.fit(classifier)
    for warning in (each.message for each in caught):
        message = str(warning)
        if isinstance(warning, EarlyStopWarning) and warning.column is not None:
            columns = encoder.output_columns().items()
            name = next(name for name, features in columns if warning.column in features)
            message = warning.describe(f"Column {name!r}", "--scale minmax")
        notify(f"Warning: {message}")
