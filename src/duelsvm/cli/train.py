"""``duelsvm train``."""

import time
import warnings
from typing import Any

import click

from duelsvm.cli import options as shared
from duelsvm.cli.console import check_output, notify, show, show_facts, shows_progress, write_figure
from duelsvm.cli.inspect import describe
from duelsvm.cli.results import show_json
from duelsvm.strategies import STRATEGY_MODULES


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

    from duelsvm.cli import tuning
    from duelsvm.cli.summary import Summary, column_lines
    from duelsvm.evaluation.scorers import Metric
    from duelsvm.io.model.model_file import save, with_encoder
    from duelsvm.training.data.folds import ForwardFolds

    read_options, roles = shared.take_read_options(options), shared.take_roles(options)
    wants_score = to_tune or as_json or options["scoring"] or roles.groups or roles.time
    scoring, classifier = shared.take_scoring(options), shared.build_classifier(learner, options)
    encoder, fates, rows, test = _read(data, read_options, roles, scale, test_size, classifier)
    metric = Metric.named(scoring, rows.y)
    tuning.check_metric(metric, rows.y)
    classifier.probability |= metric.needs_probabilities
    split_by = " by time" if roles.time else " by group" if roles.groups else ""
    summary = Summary(metric, to_tune, len(rows.y), len(test.y) if test else 0, split_by)

    start = time.perf_counter()
    classifier.set_params(cv=ForwardFolds(options["cv"]) if roles.time else options["cv"])
    with shared.on_cluster(scheduler):
        if wants_score and (tuned := tuning.tune(classifier, to_tune, rows, metric)):
            summary.search, summary.cv = tuned
            classifier.set_params(**summary.search.best_params_)
        _fit_naming_columns(classifier.set_params(verbose=shows_progress()), encoder, rows)
    classifier.set_params(verbose=False, cv=options["cv"])
    seconds = time.perf_counter() - start
    save(with_encoder(encoder, classifier), output)

    summary.test = tuning.score_held_out(classifier, rows, test, metric) if test else None
    summary.advise(tuning.never_predicted(classifier, rows), bool(options["class_weight"]))
    if as_json:
        params = {"C": classifier.C} | ({"gamma": classifier.gamma_} if classifier.gamma_ else {})
        show_json(summary.results() | {"params": params, "columns": fates, "model": output})
    else:
        saved = {"Saved": f"{output}, {summary.fitted_on()}"}
        show_facts(describe(encoder, classifier) | summary.facts() | saved)
        if fates:
            show("\nColumns")
            show_facts({f"  {name}": fate for name, fate in column_lines(fates).items()})
    notify(f"Trained in {seconds:.1f} s.")
    if plot and summary.search:
        from duelsvm.plots import search_scores

        write_figure(search_scores(summary.search), plot)


def _read(
    data: str, read_options: Any, roles: Any, scale: str, test_size: float | None, classifier: Any
) -> tuple[Any, dict[str, str], Any, Any]:
    """Give the encoder, the columns' fates, and the rows to train and to test on.

    The raw table is freed on return. The encoder learns nothing from the test rows.
    """
    from duelsvm.cli.tuning import Rows
    from duelsvm.io.data.sources import naming
    from duelsvm.io.training_data import read_dataset
    from duelsvm.training.data.hold_out import held_out_rows

    dataset, test = read_dataset(data, read_options, roles, notify), None
    with naming(data):
        if test_size:
            by = dataset.labels, dataset.groups, dataset.is_timed
            is_test = held_out_rows(test_size, classifier.random_state, *by)
            test, dataset = dataset.take(is_test), dataset.take(~is_test)
        encoder = dataset.fit_encoder(scale)
        rows = Rows.encoded(dataset, encoder)
        return encoder, dataset.column_fates, rows, test and Rows.encoded(test, encoder)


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
