"""``duelsvm inspect``."""

from typing import Any

import click
import cloup

from duelsvm.cli import options as shared
from duelsvm.cli.console import check_output, notify, show, show_facts, write_figure

PAIRS_SHOWN = 5


def _hardest_pairs(model: Any) -> str:
    import numpy as np

    first, second = np.triu_indices(len(model.classes_), 1)
    errors, names = model.pair_errors_[first, second], model.classes_
    hardest = np.argsort(-errors, kind="stable")[:PAIRS_SHOWN]
    pairs = [f"{names[first[k]]} / {names[second[k]]} {errors[k]:.1%}" for k in hardest]
    return f"{', '.join(pairs)} (by {model.pair_error})"


@cloup.command()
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
    from duelsvm.columns.names import listed
    from duelsvm.io.model.model_file import load
    from duelsvm.workflow.inspection import explain_row, look_into

    whole, explanation = load(model), None
    names, tree, with_errors = look_into(whole)
    if plot and not (data or tree or with_errors):
        has = (
            "two classes, and so only one duel"
            if len(whole.classes_) == 2
            else "no tree or pair errors"
        )
        raise ValueError(f"{model} has {has} to plot. Add --explain DATA.")
    if data:
        explanation, reasons = explain_row(
            whole, data, row, shared.take_read_options(options), notify
        )
        show(explanation)
        if reasons:
            show("\nThe columns that pushed it there, and by how much of its score:")
            show_facts({f"  {it.column}": f"{it.share:+.3f}  {it.in_words}" for it in reasons})
    else:
        facts = describe(whole)
        if names:
            facts["Columns"] = listed(names, 20)
        if with_errors:
            facts["Hardest"] = _hardest_pairs(with_errors)
        show_facts(facts)
    if plot:
        from duelsvm.evaluation.model_plots import class_tree, draw_explanation, pair_errors

        if explanation is not None:
            write_figure(draw_explanation(explanation, whole.classes_.tolist()), plot)
        else:
            write_figure(class_tree(tree) if tree else pair_errors(with_errors), plot)
