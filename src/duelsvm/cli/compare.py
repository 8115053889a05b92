"""``duelsvm compare``."""

from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import click
import cloup
from cloup import option_group

from duelsvm.cli import options as shared
from duelsvm.cli.console import check_output, lines_of_progress, listener, notify, show
from duelsvm.strategies import STRATEGY_MODULES


def _several(
    flag: str, name: str, allowed: Collection[str], default: str | None, shown: str | None = None
) -> Callable[[shared.Command], shared.Command]:
    def convert(context: Any, parameter: Any, values: tuple[str, ...]) -> list[str]:
        chosen = [word.strip().lower() for value in values for word in value.split(",")]
        if unknown := set(chosen) - {*allowed, "all"}:
            raise click.BadParameter(f"{unknown.pop()!r} is not one of {', '.join(allowed)}, all.")
        if not chosen and default:
            return [default]
        return list(allowed if "all" in chosen else dict.fromkeys(chosen))

    text = f"Any of {', '.join(allowed)}, with commas; or all.  [default: {shown or default}]"
    return click.option(flag, name, metavar="NAMES", multiple=True, callback=convert, help=text)


@cloup.command(align_option_groups=False)
@click.argument("data", nargs=-1, required=True)
@option_group(
    "Start here",
    click.option("--auto", is_flag=True, help="Add the automatic model of train --auto."),
    _several("--peer", "peers", ("boosting", "forest", "logistic"), None, "none"),
    shared.target,
    shared.drop,
    click.option(
        "--tune", is_flag=True, help="Tune whichever of C and gamma is not given, inside each fold."
    ),
    click.option(
        "--report", metavar="OUT.html", help="Write a report with the verdict, tables and figures."
    ),
    click.option("-o", "--output", metavar="OUT.csv", help="Write every fold's measurements."),
)
@option_group(
    "The methods",
    _several("--strategy", "strategies", STRATEGY_MODULES, None, "those over pairs"),
    _several("--learner", "learners", shared.LEARNERS, "svm"),
    _several("--membership", "memberships", ("none", "density"), "none"),
    shared.methods,
)
@option_group("What the columns mean", shared.columns)
@option_group("The folds", shared.splits)
@option_group("The SVM", shared.svm)
@option_group(
    "Time and size",
    shared.solver,
    click.option(
        "--checkpoint",
        metavar="FOLDER",
        help="Keep finished data sets here.  [default: a folder that is removed at the end]",
    ),
    shared.jobs,
    shared.scheduler,
)
@shared.reading
def compare(
    data: tuple[str, ...],
    report: str | None,
    output: str | None,
    auto: bool,
    peers: list[str],
    tune: bool,
    checkpoint: str | None,
    learners: list[str],
    memberships: list[str],
    strategies: list[str],
    **options: Any,
) -> None:
    """Cross-validate methods on the same folds, and say whether they really differ.

    Every learner is tried with every membership and strategy. If a run over several data sets is
    interrupted, the same command goes on from the last one finished.

    Beside --auto or a --peer, the SVM is tuned as train tunes it, and only max_wins is tried
    unless --strategy names more.
    """
    check_output(report, data)
    check_output(output, [*data, *filter(None, [report])])
    shared.check_learners(learners, options)

    from sklearn.base import clone

    from duelsvm.evaluation.peers import peer_named
    from duelsvm.io.atomic import replacing
    from duelsvm.io.spreadsheets import inert
    from duelsvm.strategies.catalogue import PAIRWISE
    from duelsvm.tuning.auto.classifier import AutoClassifier
    from duelsvm.tuning.scoring import needs_probabilities
    from duelsvm.workflow.comparing import comparing_tables

    read_options, roles = shared.take_read_options(options), shared.take_roles(options)
    scoring = shared.take_scoring(options)
    options["probability"] = needs_probabilities(scoring) or None
    scale, scheduler, cv = (options.pop(name) for name in ("scale", "scheduler", "cv"))
    methods, usual = {}, ["max_wins"] if auto or peers else PAIRWISE
    for learner, membership, strategy in product(learners, memberships, strategies or usual):
        parts = (
            [learner] * (learners != ["svm"]) + [strategy] + [membership] * (membership != "none")
        )
        own = {"strategy": strategy, "membership": None if membership == "none" else membership}
        methods[" ".join(parts)] = shared.build_classifier(learner, options | own)
    if auto:
        svm = clone(next(iter(methods.values()))).set_params(probability=True, max_time=None)
        methods["auto"] = AutoClassifier(svm, max_time=options["max_time"])
    methods |= {
        name: peer_named(name, options["class_weight"], options["n_jobs"]) for name in peers
    }
    tune = tune or auto or bool(peers)  # or the plain recipe would lose unfairly
    if (not_given := shared.names_to_tune(options)) and not tune:
        notify(f"Using the default {' and '.join(sorted(not_given))}; --tune would choose better.")
    run = comparing_tables(
        methods,
        data,
        read_options,
        roles,
        listener(),
        Path(report or ".").parent,
        keeps_all=bool(strategies),
        cv=cv,
        tune=tune and not_given,
        random_state=options["random_state"],
        scale=scale,
        checkpoint=checkpoint,
        scoring=scoring,
    )
    with shared.on_cluster(scheduler), lines_of_progress(), run as comparison:
        if report:
            command = "Command", shared.command_line()
            replace(comparison, record=(command, *comparison.record)).report(report)
            notify(f"Wrote {report}.")
        if output:
            with replacing(output, text=True) as file:
                folds = comparison.folds
                folds = folds.assign(dataset=folds["dataset"].map(inert))
                folds.to_csv(file, index=False, lineterminator="\n")
        show(comparison)
