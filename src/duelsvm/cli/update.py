"""``duelsvm update``."""

import warnings
from typing import Any

import click

from duelsvm.cli import options as shared
from duelsvm.cli.console import check_output, notify, show_facts


def _as_labels(written: Any, classes: Any) -> Any:
    """Spell labels as the model does, and give them its type."""
    import numpy as np

    from duelsvm.evaluation.class_scores import as_classes
    from duelsvm.io.data.cells import composed, parse_number
    from duelsvm.io.data.labels import unified

    known = dict(zip(map(str, classes), classes.tolist(), strict=True))
    written = unified(np.array(written, object), composed)
    spelled = {label: known[name] for label, name in as_classes(set(written), list(known)).items()}
    if isinstance(classes.tolist()[0], str):
        return np.array([spelled.get(label, label) for label in written], object)
    for label in set(written) - spelled.keys():
        if (number := parse_number(label, ".")) is None or number % 1:
            raise ValueError(f"The model's classes are whole numbers, and {label!r} is not one.")
        spelled[label] = int(number)
    return np.array([spelled[label] for label in written])


def _read(model: Any, data: str, target: str | None, read_options: Any) -> tuple[Any, Any]:
    """Give a file's labelled rows, through the model's stored encoding."""
    import numpy as np
    import pandas as pd
    import scipy.sparse as sp

    from duelsvm.io.data.labels import labelled_rows
    from duelsvm.io.data.sources import naming
    from duelsvm.io.streaming import Feed

    feed = Feed(model, target=target, labelled=True)
    blocks, labels, _ = zip(*feed.chunks(data, read_options, notify), strict=True)
    if sp.issparse(blocks[0]):
        X = sp.vstack(blocks, format="csr")
    else:
        X = pd.concat(blocks) if isinstance(blocks[0], pd.DataFrame) else np.vstack(blocks)
    with naming(data):
        has_label = labelled_rows(y := np.concatenate(labels), None, notify)
        return X[has_label], _as_labels(y[has_label], feed.classifier.classes_)


@click.command()
@click.argument("model")
@click.argument("data", required=False)
@click.option("-o", "--output", metavar="NEW", required=True, help="Where to save the new model.")
@click.option("--remove", metavar="LABEL", multiple=True, help="Remove a class, and all its rows.")
@click.option("--old", metavar="DATA", help="The rows that the model was trained on.")
@shared.target
@shared.jobs
@shared.reading
def update(
    model: str,
    data: str | None,
    output: str,
    remove: tuple[str, ...],
    old: str | None,
    target: str | None,
    n_jobs: int | None,
    **options: Any,
) -> None:
    """Add the classes of DATA to a model, or remove some. Only new duels are trained.

    To replace a class, remove it and give its new rows in the same command.
    """
    check_output(output, filter(None, [model, data, old]))
    if not data and (old or not remove):
        raise click.UsageError(
            "Give DATA with the new classes" + ("." if old else ", or --remove.")
        )

    import numpy as np

    from duelsvm.cli.description import describe
    from duelsvm.estimators.combining import UPDATE, check_combines
    from duelsvm.estimators.queries import svms_in, use_threads
    from duelsvm.estimators.updating.pairs import updatable_parts
    from duelsvm.estimators.updating.pool import StandInWarning
    from duelsvm.io.data.cells import listed
    from duelsvm.io.model.model_file import load, save
    from duelsvm.io.streaming import split_model

    whole, read_options = load(model), shared.take_read_options(options)
    (encoder, classifier), changes = split_model(whole), {}
    check_combines(classifier, UPDATE)
    updatable_parts(svms_in(classifier)[0])
    before, leaving = classifier.classes_, []
    if remove:
        leaving = _as_labels(remove, before).tolist()
        changes["Removed"] = listed(leaving)
    if data:
        X, y = _read(whole, data, target, read_options)
        rows = _read(whole, old, target, read_options) if old else None
        changes["Added"] = listed(np.unique(y))
        # Removing first saves work and frees labels, but two classes must remain meanwhile.
        can_leave_first = len(before) - len(set(leaving)) >= 2
        if (replaced := set(leaving) & set(y)) and not can_leave_first:
            raise ValueError(
                f"Replacing {listed(sorted(replaced))} would keep none of the model's duels. "
                "Train a new model instead."
            )
        if leaving and can_leave_first:
            classifier, leaving = classifier.without_classes(leaving), []
            if rows:
                stays = np.isin(rows[1], classifier.classes_) | ~np.isin(rows[1], before)
                rows = rows[0][stays], rows[1][stays]
        with warnings.catch_warnings(record=True, action="always") as caught:
            classifier = use_threads(classifier, n_jobs).with_classes(X, y, rows)
        for warning in caught:
            notify(
                f"Warning: {warning.message}"
                + " Use --old DATA." * (warning.category is StandInWarning)
            )
    classifier = use_threads(classifier.without_classes(leaving) if leaving else classifier, None)
    if encoder is not None:
        whole.steps[-1] = whole.steps[-1][0], classifier
    save(classifier if encoder is None else whole, output)
    show_facts(changes | describe(encoder, classifier) | {"Saved": output})
