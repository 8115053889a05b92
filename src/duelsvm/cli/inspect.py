"""``duelsvm inspect``."""

from typing import Any

import click

from duelsvm.cli import options as shared
from duelsvm.cli.console import check_output, notify, show, show_facts, write_figure

PAIRS_SHOWN = 5


def _with_pair_errors(model: Any) -> Any:
    """Give the model with the best estimate of pair errors that it has, if it has any."""
    from duelsvm.estimators.parts import take_apart

    estimates = take_apart(model).pair_errors
    known = [name for name in (model.pair_error, "support") if name in estimates]
    return model.with_strategy(model.strategy, pair_error=known[0]) if known else None


def _hardest_pairs(model: Any) -> str:
    import numpy as np

    first, second = np.triu_indices(len(model.classes_), 1)
    errors, names = model.pair_errors_[first, second], model.classes_
    hardest = np.argsort(-errors, kind="stable")[:PAIRS_SHOWN]
    pairs = [f"{names[first[k]]} / {names[second[k]]} {errors[k]:.1%}" for k in hardest]
    return f"{', '.join(pairs)} (by {model.pair_error})"


def _explain_row(feed: Any, data: str, row: int, read_options: Any) -> Any:
    passed = 0
    for chunk in feed.chunks(data, read_options, notify):
        if row <= passed + chunk.X.shape[0]:
            X = chunk.X[row - passed - 1 : row - passed]
            explanation = feed.classifier.explain(X)
            if (answer := feed.classifier.predict(X).tolist()[0]) != explanation.prediction:
                notify(f"The row is unfamiliar, so the model answers {answer!r} and not this:")
            return explanation
        passed += chunk.X.shape[0]
    raise ValueError(f"{data} has only {passed:,} rows.")


@click.command()
@click.argument("model")
@click.option(
    "--explain", "data", metavar="DATA", help="List the duels played for one row of DATA."
)
@click.option("--row", type=click.IntRange(1), default=1, show_default=True, help="Which row.")
@click.option(
    "--plot", metavar="FILE", help="Plot those duels; or else the tree or the pair errors."
)
@shared.reading
def inspect(model: str, data: str | None, row: int, plot: str | None, **options: Any) -> None:
    """Describe a model, or how it classifies one row."""
    check_output(plot, [model], figure=True)

    from duelsvm.cli.description import describe
    from duelsvm.estimators.kernel_classifier import KernelClassifier
    from duelsvm.estimators.queries import referee_of
    from duelsvm.io.data.cells import listed
    from duelsvm.io.model.model_file import load
    from duelsvm.io.streaming import Feed

    feed = Feed(load(model))
    classifier, explanation = feed.classifier, None
    svm = getattr(classifier, "estimator_", classifier)
    with_errors, is_tree = None, False
    if isinstance(svm, KernelClassifier):  # Cells have many trees, and many pair errors.
        with_errors, is_tree = _with_pair_errors(svm), len(referee_of(svm).children) > 0
    if plot and not (data or is_tree or with_errors):
        raise ValueError(f"{model} has no tree or pair errors to plot. Add --explain DATA.")
    if data:
        explanation = _explain_row(feed, data, row, shared.take_read_options(options))
        show(explanation)
    else:
        facts = describe(feed.encoder, classifier)
        if names := feed.names:
            facts["Columns"] = listed(names, 20)
        if with_errors:
            facts["Hardest"] = _hardest_pairs(with_errors)
        show_facts(facts)
    if plot:
        from duelsvm.evaluation.model_plots import class_tree, draw_explanation, pair_errors

        if explanation is not None:
            write_figure(draw_explanation(explanation, classifier.classes_.tolist()), plot)
        else:
            write_figure(class_tree(svm) if is_tree else pair_errors(with_errors), plot)
