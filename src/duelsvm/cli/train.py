"""``duelsvm train``."""

import time
import warnings
from typing import Any

import click

from duelsvm.cli import options as shared
from duelsvm.cli.console import check_output, notify, show_facts, shows_progress, write_figure
from duelsvm.cli.inspect import describe
from duelsvm.strategies import STRATEGY_MODULES


def _tune(classifier: Any, names: set[str], X: Any, y: Any) -> Any:
    from sklearn.base import clone

    from duelsvm.estimators.search.search_cv import SVMSearchCV
    from duelsvm.training.data.folds import index_splits

    if len(splits := index_splits(classifier.cv, classifier.random_state, y)) < 2:
        notify("There are too few rows to tune; using the defaults.")
        return None
    if not shows_progress():
        notify(f"Tuning {' and '.join(sorted(names))}...")
    return SVMSearchCV(
        clone(classifier).set_params(probability=False),
        names,
        cv=splits,
        refit=False,
        n_jobs=classifier.n_jobs,
        max_time=classifier.max_time,
        verbose=shows_progress(),
    ).fit(X, y)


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
@click.option("--plot", metavar="FILE", help="Plot the tuning's scores over C and gamma.")
@shared.model
@shared.folds
@shared.jobs
@shared.scheduler
@shared.reading
def train(
    data: str,
    output: str,
    learner: str,
    scale: str,
    plot: str | None,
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

    from duelsvm.io.data.sources import naming
    from duelsvm.io.model.model_file import save, with_encoder
    from duelsvm.io.training_data import read_dataset

    read_options, roles = shared.take_read_options(options), shared.take_roles(options)
    shared.take_scoring(options)
    classifier = shared.build_classifier(learner, options)
    dataset = read_dataset(data, read_options, roles, notify)
    with naming(data):
        encoder = dataset.fit_encoder(scale)
    X, y = encoder.transform(dataset.features), dataset.labels

    start = time.perf_counter()
    with shared.on_cluster(scheduler):
        search = _tune(classifier, to_tune, X, y) if to_tune else None
        classifier.set_params(**(search.best_params_ if search else {}), verbose=shows_progress())
        _fit_naming_columns(classifier, encoder, X, y).set_params(verbose=False)
    seconds = time.perf_counter() - start
    save(with_encoder(encoder, classifier), output)

    facts = describe(encoder, classifier)
    if search and search.best_score_ >= 0:  # It is NaN if time ran out at once.
        facts["Tuned"] = (
            f"{' and '.join(sorted(to_tune))} over {len(search.cv_results_['params'])} settings: "
            f"{search.best_score_:.2%} cross-validated accuracy ({search.n_splits_} folds)"
        )
    show_facts(facts | {"Saved": output})
    notify(f"Trained in {seconds:.1f} s.")
    if plot and search:
        from duelsvm.plots import search_scores

        write_figure(search_scores(search), plot)


def _fit_naming_columns(classifier: Any, encoder: Any, X: Any, y: Any) -> Any:
    """Fit on encoded rows, but have a warning speak of the file's columns and of --scale."""
    from duelsvm.training.diagnosis import EarlyStopWarning

    with warnings.catch_warnings(record=True, action="always") as caught:
        classifier.fit(X, y)
    names = getattr(encoder, "numbers_", [])
    for warning in (each.message for each in caught):
        message = str(warning)
        if isinstance(warning, EarlyStopWarning) and (place := warning.column) is not None:
            column = f"Column {names[place]!r}" if place < len(names) else f"Feature {place + 1}"
            message = warning.describe(column, "--scale minmax")
        notify(f"Warning: {message}")
    return classifier
