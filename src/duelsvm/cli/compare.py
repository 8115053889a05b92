"""``duelsvm compare``."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import click

from duelsvm.cli import options as shared
from duelsvm.cli.console import check_output, notify, show, shows_progress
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


def _notify_about(name: str, message: str) -> None:
    notify(f"{name}: {message}")


def _short_names(specs: tuple[str, ...]) -> dict[str, str]:
    """Name each data set by its file, or by its whole path where that would be ambiguous."""
    names = [re.sub(r"(\.\w+)?(\.gz|\.bz2|\.xz)?$", "", Path(spec).name, count=1) for spec in specs]
    return {
        spec if names.count(name) > 1 else name: spec
        for name, spec in zip(names, specs, strict=True)
    }


def _command(context: click.Context) -> str:
    """Write the command again, with the options that were given and that bear on the results."""
    words = ["duelsvm", "compare", *context.params["data"]]
    for option in context.command.params:
        name = option.name or ""
        is_given = context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
        if not is_given or name in ("data", "report", "output", "checkpoint", "scheduler"):
            continue
        value = context.params[name]
        if isinstance(value, bool):
            words.append((option.opts if value else option.secondary_opts)[0])
        else:
            for each in value if isinstance(value, list | tuple) else [value]:
                words += [option.opts[0], str(each)]
    return shlex.join(words)


@click.command()
@click.argument("data", nargs=-1, required=True)
@click.option(
    "--report", metavar="OUT.html", help="Write a report with the verdict, tables and figures."
)
@click.option("-o", "--output", metavar="OUT.csv", help="Write every fold's measurements.")
@_several("--strategy", "strategies", STRATEGY_MODULES, None, "those over pairs")
@_several("--learner", "learners", shared.LEARNERS, "svm")
@_several("--membership", "memberships", ("none", "density"), "none")
@click.option(
    "--tune", is_flag=True, help="Tune whichever of C and gamma is not given, inside each fold."
)
@click.option(
    "--checkpoint",
    metavar="FOLDER",
    help="Keep finished data sets here.  [default: a folder that is removed at the end]",
)
@shared.columns
@shared.model
@shared.folds
@shared.jobs
@shared.scheduler
@shared.reading
def compare(
    data: tuple[str, ...],
    report: str | None,
    output: str | None,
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
    """
    check_output(report, data)
    check_output(output, [*data, *filter(None, [report])])
    shared.check_learners(learners, options)

    import joblib

    from duelsvm.estimators.search.scoring import needs_probabilities
    from duelsvm.evaluation.comparison import compare as run
    from duelsvm.io.atomic import replacing
    from duelsvm.io.data.cells import inert
    from duelsvm.io.training_data import read_dataset
    from duelsvm.strategies.catalogue import PAIRWISE

    read_options, roles = shared.take_read_options(options), shared.take_roles(options)
    scoring = shared.take_scoring(options)
    options["probability"] = needs_probabilities(scoring) or None
    scale, scheduler, cv = (options.pop(name) for name in ("scale", "scheduler", "cv"))
    methods = {}
    for learner, membership, strategy in product(learners, memberships, strategies or PAIRWISE):
        parts = (
            [learner] * (learners != ["svm"]) + [strategy] + [membership] * (membership != "none")
        )
        own = {"strategy": strategy, "membership": None if membership == "none" else membership}
        methods[" ".join(parts)] = shared.build_classifier(learner, options | own)
    datasets = {
        name: read_dataset(spec, read_options, roles, partial(_notify_about, name))
        for name, spec in _short_names(data).items()
    }
    if (not_given := shared.names_to_tune(options)) and not tune:
        notify(f"Using the default {' and '.join(sorted(not_given))}; --tune would choose better.")

    scratch = None
    if (
        checkpoint is None
        and len(datasets) > 1
        and os.access(folder := Path(report or ".").parent, os.W_OK)
    ):
        scratch = folder / f".duelsvm-compare-{joblib.hash(list(methods))[:8]}"
        if scratch.exists():
            notify(f"Resuming from {scratch}.")
    with shared.on_cluster(scheduler):
        comparison = run(
            methods,
            {name: (it.features, it.labels) for name, it in datasets.items()},
            cv=cv,
            tune=tune and not_given,
            random_state=options["random_state"],
            verbose=shows_progress(),
            scale=scale,
            checkpoint=checkpoint or scratch,
            scoring=scoring,
            groups={name: it.groups for name, it in datasets.items() if not it.is_timed},
            times={name: it.groups for name, it in datasets.items() if it.is_timed},
            sample_weight={name: it.weights for name, it in datasets.items()},
        )
    if report:
        command = "Command", _command(click.get_current_context())
        replace(comparison, record=(command, *comparison.record)).report(report)
        notify(f"Wrote {report}.")
    if output:
        with replacing(output, text=True) as file:
            folds = comparison.folds
            folds.assign(dataset=folds["dataset"].map(inert)).to_csv(file, index=False)
    show(comparison)
    if scratch:
        shutil.rmtree(scratch, ignore_errors=True)
