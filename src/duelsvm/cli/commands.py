"""The commands and their flags.

Each command's work is in the file of its name. That is imported only when the command runs, so
that help comes at once.
"""

from collections.abc import Callable, Collection
from typing import Any

import click
import cloup
from cloup import option_group

from duelsvm.cli import options as shared
from duelsvm.models import CELL_SIZE, LEARNERS, MAX_VECTORS
from duelsvm.strategies import STRATEGY_NAMES


def _cell_size(context: Any, parameter: Any, value: str | None) -> int | None:
    if value is None:
        return None
    if value.lower() == "auto":
        return CELL_SIZE
    if not value.isdecimal() or int(value) < 2:
        raise click.BadParameter(f"{value!r} is not a number of rows from 2, or auto.")
    return int(value)


def _several(
    flag: str, name: str, allowed: Collection[str], default: str | None, shown: str | None = None
) -> Callable[[shared.Command], shared.Command]:
    def convert(context: Any, parameter: Any, values: tuple[str, ...]) -> list[str]:
        chosen = [word.strip().lower() for value in values for word in value.split(",")]
        unknown = set(chosen) - {*allowed, "all"}
        if unknown:
            raise click.BadParameter(f"{unknown.pop()!r} is not one of {', '.join(allowed)}, all.")
        if not chosen and default:
            return [default]
        return list(allowed if "all" in chosen else dict.fromkeys(chosen))

    text = f"Any of {', '.join(allowed)}, with commas; or all.  [default: {shown or default}]"
    return click.option(flag, name, metavar="NAMES", multiple=True, callback=convert, help=text)


@cloup.command(align_option_groups=False)
@click.argument("data")
@option_group(
    "Start here",
    click.option(
        "--auto/--no-auto",
        default=None,
        help="The automatic model (the default), or LIBSVM's recipe.",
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
    click.option(
        "--probability", is_flag=True, help="Calibrate, as the automatic model always does."
    ),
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
        help="Plot the leading columns' warps; with --no-auto, the scores over C and gamma.",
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
        type=click.Choice(STRATEGY_NAMES, case_sensitive=False),
        help="How the duels choose a class.  [default: max_wins]",
    ),
    click.option(
        "--learner",
        type=click.Choice(LEARNERS, case_sensitive=False),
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
def train(**options: Any) -> None:
    """Train a model that learns which columns matter, and tunes itself.

    With --no-auto, or any of -C, --gamma, --kernel and --scale, it follows LIBSVM's recipe: it
    scales the columns, and tunes whichever of C and gamma is not given.

    The labels are the last column, unless --target names another. For example:

        duelsvm train loans.csv --target status --drop id
    """
    from duelsvm.cli.train import run

    run(**options)


@cloup.command()
@click.argument("model")
@click.argument("data")
@click.option("-o", "--output", metavar="OUT.csv", help="[default: standard output]")
@click.option("--proba", is_flag=True, help="Add each class's probability.")
@click.option(
    "--top",
    metavar="K",
    type=click.IntRange(1),
    help="Add the K best classes, with their probabilities or else their scores.",
)
@click.option(
    "--reasons",
    metavar="K",
    type=click.IntRange(1),
    help="Add the K columns that most pushed each row to its class.",
)
@click.option("--keep", metavar="COL", multiple=True, help="Copy columns beside the prediction.")
@shared.jobs
@shared.reading
def predict(**options: Any) -> None:
    """Write a prediction for each row, as CSV.

    The data is streamed, so any size works. Lines from a pipe are answered as they arrive, so
    another program can keep the command running.
    """
    from duelsvm.cli.predict import run

    run(**options)


@cloup.command()
@click.argument("model")
@click.argument("data")
@shared.target
@click.option(
    "--weight",
    metavar="COL",
    help="Weigh the rows.  [default: the training file's column, if DATA has it]",
)
@click.option("--scoring", metavar="NAME", multiple=True, help="Add a scorer of scikit-learn.")
@shared.report
@click.option("--importance", is_flag=True, help="Rank the columns, by shuffling each in turn.")
@click.option("--plot", metavar="FILE", help="Plot the confusion matrix.")
@shared.as_json
@shared.jobs
@shared.reading
def evaluate(**options: Any) -> None:
    """Score a model on labelled rows."""
    from duelsvm.cli.evaluate import run

    run(**options)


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
def inspect(**options: Any) -> None:
    """Describe a model, or how it classifies one row."""
    from duelsvm.cli.inspect import run

    run(**options)


@cloup.command()
@click.argument("model")
@click.argument("data", required=False)
@click.option("-o", "--output", metavar="NEW", required=True, help="Where to save the new model.")
@click.option("--remove", metavar="LABEL", multiple=True, help="Remove a class, and all its rows.")
@click.option("--old", metavar="DATA", help="The rows that the model was trained on.")
@shared.costs
@shared.target
@shared.jobs
@shared.reading
def update(**options: Any) -> None:
    """Add the classes of DATA to a model, remove some, or set their costs.

    Only new duels are trained. To replace a class, remove it and give its new rows in the same
    command.
    """
    from duelsvm.cli.update import run

    run(**options)


@cloup.command()
@click.argument("model")
@click.option(
    "--format",
    "kind",
    type=click.Choice(["libsvm", "onnx", "c"], case_sensitive=False),
    default="libsvm",
    show_default=True,
)
@click.option(
    "-o", "--output", metavar="FILE", help="[default: MODEL, ending in .model, .onnx or .c]"
)
@click.option(
    "--number-labels",
    is_flag=True,
    help="For libsvm: write text labels as 1, 2, ..., and list them in FILE.labels.",
)
@click.option("--name", help="For c: the start of its functions' names.  [default: model]")
@click.option(
    "--double",
    "dtype",
    flag_value="float64",
    default="float32",
    help="For onnx and c: take float64 rows, not float32.",
)
@click.option(
    "--inputs",
    type=click.Choice(["matrix", "columns"], case_sensitive=False),
    help="For onnx: one matrix of numbers (the default), or the raw columns by name.",
)
def export(**options: Any) -> None:
    """Write a model, with its scaling, for LIBSVM, for ONNX, or as C source."""
    from duelsvm.cli.export import run

    run(**options)


@cloup.command(align_option_groups=False)
@click.argument("data", nargs=-1, required=True)
@option_group(
    "Start here",
    click.option("--auto", is_flag=True, help="Add the automatic model that train builds."),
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
    _several("--strategy", "strategies", STRATEGY_NAMES, None, "those over pairs"),
    _several("--learner", "learners", LEARNERS, "svm"),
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
def compare(**options: Any) -> None:
    """Cross-validate methods on the same folds, and say whether they really differ.

    Every learner is tried with every membership and strategy. If a run over several data sets is
    interrupted, the same command goes on from the last one finished.

    Beside --auto or a --peer, the SVM is tuned as train tunes it, and only max_wins is tried
    unless --strategy names more.
    """
    from duelsvm.cli.compare import run

    run(**options)


COMMANDS = [train, predict, evaluate, inspect, update, export, compare]
