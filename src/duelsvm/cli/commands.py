"""The commands, with their flags and their help.

Each command's work is the `run` in the file of its name. That is imported only when the command
runs, so that help comes at once.
"""

from collections.abc import Collection
from importlib import import_module
from typing import Any

import click
import cloup
from click import argument, option
from cloup import option_group

from duelsvm import __version__
from duelsvm.cli import options as shared
from duelsvm.cli.options import Option, choice
from duelsvm.models import CELL_SIZE, LEARNERS, MAX_VECTORS
from duelsvm.strategies import STRATEGY_NAMES


class _Command(cloup.Command):
    def invoke(self, context: click.Context) -> None:
        if context.params.get("like"):
            import_module("duelsvm.cli.like").take_options(context)
        options = shared.gathered(context.params)
        import_module(f"duelsvm.cli.{self.name}").run(**options)


def _cell_size(value: str) -> int:
    if value.lower() == "auto":
        return CELL_SIZE
    if not value.isdecimal() or int(value) < 2:
        raise click.BadParameter(f"{value!r} is not a number of rows from 2, or auto.")
    return int(value)


def _several(flag: str, name: str, allowed: Collection[str], default: str) -> Option:
    """Declare an option that gives a list of names. It is empty unless the user names some."""

    def convert(context: Any, parameter: Any, values: tuple[str, ...]) -> list[str]:
        chosen = [word.strip().lower() for value in values for word in value.split(",")]
        unknown = set(chosen) - {*allowed, "all"}
        if unknown:
            raise click.BadParameter(f"{unknown.pop()!r} is not one of {', '.join(allowed)}, all.")
        return list(allowed if "all" in chosen else dict.fromkeys(chosen))

    text = f"Any of {', '.join(allowed)}, with commas; or all.  [default: {default}]"
    return option(flag, name, metavar="NAMES", multiple=True, callback=convert, help=text)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="duelsvm")
def duelsvm() -> None:
    """Fast multi-class kernel SVMs: a labelled table in, a tuned model out.

    DATA is a CSV, TSV, xlsx, Parquet, ARFF or LIBSVM file, "-" for standard input, sklearn:NAME
    or openml:ID. Try:

        duelsvm train sklearn:digits -o digits.npz
    """


@duelsvm.command(cls=_Command, align_option_groups=False)
@argument("data", nargs=-1, required=True)
@option_group(
    "Start here",
    option(
        "--auto/--no-auto",
        default=None,
        help="The automatic model (the default), or LIBSVM's recipe.",
    ),
    shared.target,
    shared.drop,
    option(
        "--test-size",
        metavar="SHARE",
        type=click.FloatRange(0, 1, min_open=True, max_open=True),
        help="Hold this share of the rows out before any tuning, score on it, then fit on all.",
    ),
    option(
        "-o",
        "--output",
        metavar="MODEL",
        default="model.npz",
        show_default=True,
        help="Where to save the model.",
    ),
    option(
        "--like", metavar="MODEL", help="Take this model's options, unless flags overrule them."
    ),
)
@option_group(
    "Answers and reports",
    option("--probability", is_flag=True, help="Calibrate, as the automatic model always does."),
    shared.costs,
    option(
        "--reject-rate",
        metavar="R",
        type=click.FloatRange(0, 1, max_open=True),
        help="Answer 'unknown' for unfamiliar rows, and so for this share of the known ones.",
    ),
    option("--unknown-label", metavar="TEXT", help="That answer.  [default: unknown]"),
    shared.report,
    option(
        "--plot",
        metavar="FILE",
        help="Plot the leading columns' warps; with --no-auto, the scores over C and gamma.",
    ),
    option(
        "--out-of-fold",
        metavar="FILE",
        help="Write each row's out-of-fold probabilities, the likeliest wrong labels first.",
    ),
    shared.as_json,
)
@shared.columns
@option_group(
    "Scores that can be trusted",
    *shared.splits,
    option(
        "--nested", is_flag=True, help="Also score with all the tuning repeated inside outer folds."
    ),
)
@shared.svm
@option_group(
    "Time and size",
    *shared.solver,
    option(
        "--cell-size",
        metavar="N|auto",
        type=_cell_size,
        help="Fit local models on cells of up to N rows: for 100,000 rows and more.",
    ),
    option(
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
    choice("--strategy", STRATEGY_NAMES, "How the duels choose a class.  [default: max_wins]"),
    choice("--learner", LEARNERS, "What fights each duel.", default="svm"),
    option(
        "--membership",
        type=click.Choice(["density"]),
        is_flag=False,
        flag_value="density",
        help="Weigh down rows that lie among other classes.",
    ),
    *shared.methods,
)
@shared.reading
def train() -> None:
    """Train a model that learns which columns matter, and tunes itself.

    With --no-auto, or any of -C, --gamma, --kernel, --scale and --loss, it follows LIBSVM's recipe:
    it scales the columns, and tunes whichever of C and gamma is not given.

    Several files of the same columns are read as one table. The labels are the last column, unless
    --target names another. For example:

        duelsvm train loans.csv --target status --drop id
    """


@duelsvm.command(cls=_Command)
@argument("model")
@argument("data")
@option("-o", "--output", metavar="OUT.csv", help="[default: standard output]")
@option("--proba", is_flag=True, help="Add each class's probability.")
@option(
    "--top",
    metavar="K",
    type=click.IntRange(1),
    help="Add the K best classes, with their probabilities or else their scores.",
)
@option(
    "--reasons",
    metavar="K",
    type=click.IntRange(0),
    help="Add the K columns that most pushed each row to its class.  [default: 3 with --rank]",
)
@option(
    "--rank",
    metavar="LABEL",
    help="Sort the rows by this class's probability, with their lines and reasons toward it.",
)
@option(
    "--sets",
    metavar="COVERAGE",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="Add the plausible classes, which hold the true one for this share of rows, such as 0.9.",
)
@option("--keep", metavar="COL", multiple=True, help="Copy columns beside the prediction.")
@shared.jobs
@shared.reading
def predict() -> None:
    """Write a prediction for each row, as CSV.

    The data is streamed, so any size works, except with --rank. Lines from a pipe are answered as
    they arrive, so another program can keep the command running.
    """


@duelsvm.command(cls=_Command)
@argument("model")
@argument("data")
@shared.target
@option(
    "--weight",
    metavar="COL",
    help="Weigh the rows.  [default: the training file's column, if DATA has it]",
)
@option(
    "--scoring",
    metavar="NAME",
    type=shared.scorer_name,
    multiple=True,
    help="Add a scorer of scikit-learn.",
)
@shared.report
@option("--importance", is_flag=True, help="Rank the columns, by shuffling each in turn.")
@option("--plot", metavar="FILE", help="Plot the confusion matrix.")
@shared.as_json
@shared.jobs
@shared.reading
def evaluate() -> None:
    """Score a model on labelled rows."""


@duelsvm.command(cls=_Command)
@argument("model")
@option("--explain", "data", metavar="DATA", help="List the duels played for one row of DATA.")
@option("--row", type=click.IntRange(1), default=1, show_default=True, help="Which row.")
@option("--plot", metavar="FILE", help="Plot those duels; or else the tree or the pair errors.")
@shared.reading
def inspect() -> None:
    """Describe a model, or how it classifies one row."""


@duelsvm.command(cls=_Command)
@argument("model")
@argument("data", required=False)
@option("-o", "--output", metavar="NEW", required=True, help="Where to save the new model.")
@option("--remove", metavar="LABEL", multiple=True, help="Remove a class, and all its rows.")
@option("--old", metavar="DATA", help="The rows that the model was trained on.")
@shared.costs
@shared.target
@shared.jobs
@shared.reading
def update() -> None:
    """Add the classes of DATA to a model, remove some, or set their costs.

    Only new duels are trained. To replace a class, remove it and give its new rows in the same
    command.
    """


@duelsvm.command(cls=_Command)
@argument("model")
@choice("--format", ["libsvm", "onnx", "c"], None, default="libsvm")
@option("-o", "--output", metavar="FILE", help="[default: MODEL, ending in .model, .onnx or .c]")
@option(
    "--number-labels",
    is_flag=True,
    help="For libsvm: write text labels as 1, 2, ..., and list them in FILE.labels.",
)
@option("--name", help="For c: the start of its functions' names.  [default: model]")
@option(
    "--double",
    is_flag=True,
    help="For onnx and c: take float64 rows even where float32 would do.",
)
@choice(
    "--inputs",
    ["matrix", "columns"],
    "For onnx: one matrix of numbers (the default), or the raw columns by name.",
)
def export() -> None:
    """Write a model, with its scaling, for LIBSVM, for ONNX, or as C source."""


@duelsvm.command(cls=_Command, align_option_groups=False)
@argument("data", nargs=-1, required=True)
@option_group(
    "Start here",
    option("--auto", is_flag=True, help="Add the automatic model that train builds."),
    _several("--peer", "peers", ("boosting", "forest", "logistic"), "none"),
    shared.target,
    shared.drop,
    option(
        "--tune", is_flag=True, help="Tune whichever of C and gamma is not given, inside each fold."
    ),
    option(
        "--report", metavar="OUT.html", help="Write a report with the verdict, tables and figures."
    ),
    option("-o", "--output", metavar="OUT.csv", help="Write every fold's measurements."),
)
@option_group(
    "The methods",
    _several("--strategy", "strategies", STRATEGY_NAMES, "those over pairs"),
    _several("--learner", "learners", LEARNERS, "svm"),
    _several("--membership", "memberships", ("none", "density"), "none"),
    *shared.methods,
)
@shared.columns
@option_group("The folds", *shared.splits)
@shared.svm
@option_group(
    "Time and size",
    *shared.solver,
    option(
        "--checkpoint",
        metavar="FOLDER",
        help="Keep finished data sets here.  [default: a folder that is removed at the end]",
    ),
    shared.jobs,
    shared.scheduler,
)
@shared.reading
def compare() -> None:
    """Cross-validate methods on the same folds, and say whether they really differ.

    Every learner is tried with every membership and strategy. If a run over several data sets is
    interrupted, the same command goes on from the last one finished.

    Beside --auto or a --peer, the SVM is tuned as train tunes it, and only max_wins is tried
    unless --strategy names more.
    """
