"""``duelsvm train``."""

from typing import Any

import click
import cloup
from cloup import option_group

from duelsvm.cli import options as shared
from duelsvm.cli.console import (
    check_output,
    lines_of_progress,
    listener,
    notify,
    show,
    show_facts,
    write_figure,
)
from duelsvm.cli.results import show_json
from duelsvm.estimators.cells import CELL_SIZE
from duelsvm.estimators.compression import MAX_VECTORS
from duelsvm.strategies import STRATEGY_MODULES

AUTO_CHOOSES = ("-C", "--gamma", "--kernel", "--degree", "--coef0", "--scale")


def _cell_size(context: Any, parameter: Any, value: str | None) -> int | None:
    if value is None:
        return None
    if value.lower() == "auto":
        return CELL_SIZE
    if not value.isdecimal() or int(value) < 2:
        raise click.BadParameter(f"{value!r} is not a number of rows from 2, or auto.")
    return int(value)


@cloup.command(align_option_groups=False)
@click.argument("data")
@option_group(
    "Start here",
    click.option(
        "--auto",
        is_flag=True,
        help="Learn which columns matter, and choose the kernel. It is usually more accurate.",
    ),
    shared.target,
    shared.drop,
    click.option(
        "--test-size",
        metavar="SHARE",
        type=click.FloatRange(0, 1, min_open=True, max_open=True),
        help="Hold this share of the rows out before any tuning, and score on it.",
    ),
    click.option(
        "-o",
        "--output",
        metavar="MODEL",
        default="model.npz",
        show_default=True,
        help="Where to save the model.",
    ),
)
@option_group(
    "Answers and reports",
    click.option("--probability", is_flag=True, help="Calibrate, for predict --proba."),
    shared.costs,
    click.option(
        "--reject-rate",
        metavar="R",
        type=click.FloatRange(0, 1, max_open=True),
        help="Answer 'unknown' for unfamiliar rows, and so for this share of the known ones.",
    ),
    click.option("--unknown-label", metavar="TEXT", help="That answer.  [default: unknown]"),
    shared.report,
    click.option(
        "--plot",
        metavar="FILE",
        help="Plot the tuning's scores over C and gamma; with --auto, the leading columns' warps.",
    ),
    shared.as_json,
)
@option_group("What the columns mean", shared.columns)
@option_group(
    "Scores that can be trusted",
    shared.splits,
    click.option(
        "--nested", is_flag=True, help="Also score with all the tuning repeated inside outer folds."
    ),
)
@option_group("The SVM", shared.svm)
@option_group(
    "Time and size",
    shared.solver,
    click.option(
        "--cell-size",
        metavar="N|auto",
        callback=_cell_size,
        help="Fit local models on cells of up to N rows: for 100,000 rows and more.",
    ),
    click.option(
        "--max-vectors",
        metavar="N",
        type=click.IntRange(2, MAX_VECTORS),
        help="Compress the model to N vectors: it is smaller, and predicts faster.",
    ),
    shared.jobs,
    shared.scheduler,
)
@option_group(
    "Other methods",
    click.option(
        "--strategy",
        type=click.Choice(STRATEGY_MODULES, case_sensitive=False),
        help="How the duels choose a class.  [default: max_wins]",
    ),
    click.option(
        "--learner",
        type=click.Choice(shared.LEARNERS, case_sensitive=False),
        default="svm",
        show_default=True,
        help="What fights each duel.",
    ),
    click.option(
        "--membership",
        type=click.Choice(["density"]),
        is_flag=False,
        flag_value="density",
        help="Weigh down rows that lie among other classes.",
    ),
    shared.methods,
)
@shared.reading
def train(
    data: str,
    output: str,
    auto: bool,
    learner: str,
    scale: str,
    test_size: float | None,
    nested: bool,
    costs: dict[str, float],
    report: str | None,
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

    The labels are the last column, unless --target names another. For example:

        duelsvm train loans.csv --auto --target status --drop id
    """
    check_output(output, [data])
    check_output(plot, [data, output], figure=True)
    check_output(report, [data, output, *filter(None, [plot])])
    shared.check_learners([learner], options)
    if auto and (chosen := [flag for flag in AUTO_CHOOSES if shared.was_given(flag.lstrip("-"))]):
        raise click.UsageError(f"--auto chooses {chosen[0]} by itself, so leave one of them out.")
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

    from duelsvm.cli import summary
    from duelsvm.io.model.model_file import save
    from duelsvm.workflow.request import Request
    from duelsvm.workflow.training import train_table

    is_scorer_given, scoring = bool(options["scoring"]), shared.take_scoring(options)
    options["probability"] |= bool(costs or report)
    request = Request(
        data=data,
        read_options=shared.take_read_options(options),
        roles=shared.take_roles(options),
        always_scores=bool(as_json or is_scorer_given),
        scoring=None if costs and not is_scorer_given else scoring,
        costs=costs,
        is_nested=nested or bool(report and not test_size),
        svm=shared.build_classifier(learner, options),
        scale="none" if auto else scale,
        is_auto=auto,
        auto_folds=options["cv"] if shared.was_given("cv") else None,
        to_tune=to_tune,
        test_size=test_size,
        cell_size=cell_size,
        max_vectors=max_vectors,
        reject_rate=reject_rate,
        unknown_label=unknown_label or "unknown",
        is_on_cluster=bool(scheduler),
    )
    with shared.on_cluster(scheduler), lines_of_progress():
        result = train_table(request, listener(), keep=lambda model: save(model, output))

    if as_json:
        show_json(summary.fields_for_scripts(result, output))
    else:
        show_facts(summary.facts(result, output))
        if uses := summary.column_lines(result.column_uses):
            show("\nColumns")
            show_facts({f"  {name}": use for name, use in uses.items()})
    notify(f"Trained in {result.seconds:.1f} s.")
    if report:
        from duelsvm.workflow.reporting import report_training

        report_training(result, summary.record(result, shared.command_line()), report)
        notify(f"Wrote {report}.")
    if not auto:
        notify("For a model that is usually more accurate, add --auto.")
    if plot and result.importances:
        from duelsvm.evaluation.warp_plots import draw_warps

        write_figure(draw_warps(result.model, result.importances), plot)
    elif plot and result.search:
        from duelsvm.plots import search_scores

        write_figure(search_scores(result.search), plot)
