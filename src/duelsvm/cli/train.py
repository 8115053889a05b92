"""``duelsvm train``."""

import logging
from typing import Any

import click

from duelsvm.cli import options as shared
from duelsvm.cli import summary
from duelsvm.cli.console import (
    check_output,
    lines_of_progress,
    listener,
    show,
    show_facts,
    show_json,
    write_figure,
)
from duelsvm.formats.model_file import save
from duelsvm.workflow.request import Request
from duelsvm.workflow.training import train_table

logger = logging.getLogger(__name__)

AUTO_CHOOSES = ("-C", "--gamma", "--kernel", "--degree", "--coef0", "--scale")


def run(
    data: str,
    output: str,
    auto: bool | None,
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
    """Run the command."""
    check_output(output, [data])
    check_output(plot, [data, output], figure=True)
    check_output(report, [data, output, *filter(None, [plot])])
    shared.check_learners([learner], options)
    chosen = [flag for flag in AUTO_CHOOSES if shared.was_given(flag.lstrip("-"))]
    if auto is None:
        auto = not chosen
    if auto and chosen:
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
    logger.info(f"Trained in {result.seconds:.1f} s.")
    if report:
        from duelsvm.workflow.reporting import report_training

        report_training(result, summary.record(result, shared.command_line()), report)
        logger.info(f"Wrote {report}.")
    if plot and result.importances:
        from duelsvm.evaluation.plots import draw_warps

        write_figure(draw_warps(result.model, result.importances), plot)
    elif plot and result.search:
        from duelsvm.plots import search_scores

        write_figure(search_scores(result.search), plot)
