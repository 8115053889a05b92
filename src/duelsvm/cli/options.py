"""The options that several commands take, and how they become the library's objects.

Help must come at once, so the library is imported only inside the functions.
"""

import shlex
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import click
from click import option
from cloup import option_group

import duelsvm
from duelsvm.core.kernels import KERNEL_NAMES
from duelsvm.models import LEARNERS, LOSSES, OWN_PARAMETERS

if TYPE_CHECKING:
    from duelsvm.models.kernel_classifier import KernelClassifier

Option = Callable[[Callable[..., None]], Callable[..., None]]

AUTO_CHOOSES = ("-C", "--gamma", "--kernel", "--degree", "--coef0", "--scale", "--loss")
# These options say where results go, or where the work is done, and so change no result.
PLACES = ("output", "report", "plot", "out_of_fold", "checkpoint", "scheduler")


def choice(flag: str, names: Iterable[str], help: str | None, default: str | None = None) -> Option:
    """Declare an option that takes one of some names, in any case."""
    kind = click.Choice(names, case_sensitive=False)
    return option(flag, type=kind, default=default, show_default=True, help=help)


def _number_or(flag: str, words: list[str], help: str) -> Option:
    def convert(value: str) -> float | str:
        try:
            return value if value in words else float(value)
        except ValueError:
            message = f"{value!r} is not a number or {' or '.join(words)}."
            raise click.BadParameter(message) from None

    return option(flag, flag.lstrip("-"), metavar="NUMBER", type=convert, help=help)


def _separator(value: str) -> str:
    value = {"tab": "\t", r"\t": "\t", "space": " "}.get(value, value)
    if len(value) != 1 or value in '"\r\n':
        raise click.BadParameter("give one character, 'tab' or 'space'.")
    return value


def scorer_name(name: str) -> str:
    """Refuse a name that is no scorer of scikit-learn."""
    from sklearn.metrics import get_scorer_names

    name = name.lower()
    if name not in get_scorer_names():
        near = get_close_matches(name, get_scorer_names()) or ["accuracy", "f1_macro"]
        raise click.UsageError(
            f"--scoring {name!r} is not one of scikit-learn's scorers. Try {' or '.join(near)}."
        )
    return name


def _costs(context: Any, parameter: Any, values: tuple[str, ...]) -> dict[str, float]:
    costs = {}
    for label, _, number in (value.rpartition("=") for value in values):
        try:
            cost = float(number)
        except ValueError:
            cost = 0
        if not (label.strip() and 0 < cost < float("inf")):
            raise click.BadParameter("give a label and a number above 0, as in bad=5.")
        if label.strip() in costs:
            raise click.BadParameter(f"{label!r} is given twice.")
        costs[label.strip()] = cost
    return costs


reading = option_group(
    "Reading the file",
    option("--encoding", default="utf-8", show_default=True, help="The text's encoding."),
    option(
        "--sep",
        "separator",
        metavar="TEXT",
        type=_separator,
        help="The separator, if not the one found.",
    ),
    choice("--decimal", [".", ","], "The decimal mark, if not the one found."),
    option("--header/--no-header", default=None, help="Whether the first row has names."),
    option(
        "--header-rows",
        type=click.IntRange(1),
        metavar="N",
        help="The header's lines, of which the first gives the names.",
    ),
    option("--sheet", help="The worksheet of an xlsx file."),
)
target = option("--target", metavar="COL", help="The labels' column: a name, or a number from 1.")
drop = option("--drop", metavar="COL", multiple=True, help="Leave columns out.")
columns = option_group(
    "What the columns mean",
    option("--text", metavar="COL", multiple=True, help="Treat columns as categories."),
    option("--words", metavar="COL", multiple=True, help="Treat columns as prose."),
    option("--use", metavar="COL", multiple=True, help="Keep columns that would be left out."),
    option(
        "--missing", metavar="WORD", multiple=True, help="A word that stands for an empty cell."
    ),
    option("--date-format", metavar="F", help="How dates are written, such as %d/%m/%Y."),
    option(
        "--scale",
        type=click.Choice(["minmax", "standard", "none"], case_sensitive=False),
        default="minmax",
        help="To [-1, 1] (the default), to unit variance, or not.",
    ),
    option("--weight", metavar="COL", help="Weigh the rows, in training and in scores."),
)
splits = [
    option("--groups", metavar="COL", help="Keep each group on one side of every split."),
    option("--time", metavar="COL", help="Always validate on later rows."),
    option("--cv", type=click.IntRange(2), default=5, show_default=True, help="Folds."),
    option(
        "--scoring",
        metavar="NAME",
        type=scorer_name,
        help="A scorer of scikit-learn.  [default: accuracy; balanced, with --class-weight]",
    ),
    option("--seed", "random_state", type=int, help="Shuffles the folds."),
]
svm = option_group(
    "The SVM",
    _number_or("-C", ["svmlight"], "The penalty, or 'svmlight'."),
    _number_or("--gamma", ["scale", "auto"], "The kernel's gamma, or 'scale' or 'auto'."),
    choice("--kernel", KERNEL_NAMES, "The kernel.  [default: rbf]"),
    option("--degree", type=int, help="Of the polynomial kernel.  [default: 3]"),
    option("--coef0", type=float, help="Of the polynomial and sigmoid kernels.  [default: 0]"),
    choice("--loss", LOSSES, "The penalty for a margin violation.  [default: hinge]"),
    choice("--class-weight", ["balanced"], "Weigh small classes up."),
)
methods = [
    option(
        "--break-ties/--no-break-ties",
        default=None,
        help="Settle tied votes by scores (the default), or as LIBSVM does.",
    ),
    choice("--pair-error", ["cv", "support", "margin"], "What orders the pairs.  [default: cv]"),
    option("--vcf-threshold", type=float, help="Of vcf, as a percentage.  [default: 10]"),
    choice(
        "--tree-metric",
        ["euclidean", "seuclidean", "mahalanobis", "manhattan"],
        "The distance between classes, for bdt and apbdt.  [default: euclidean]",
    ),
    option("--membership-radius", type=float, help="Of --membership.  [default: from the data]"),
    option("--epsilon", type=float, help="The band of npsvm.  [default: 0.1]"),
    option("--C-band", "C_band", type=float, help="The band's penalty.  [default: C]"),
    choice("--plane-distance", ["functional", "geometric"], "Of npsvm.  [default: functional]"),
]
solver = [
    option("--max-time", type=float, help="Seconds for the tuning or, with none, for the fit."),
    option("--tol", type=float, help="The solver's tolerance.  [default: 0.001]"),
    option("--max-iter", type=int, help="Iterations for each plane."),
    option("--cache-size", type=float, help="Megabytes of kernel values.  [default: 200 to 1024]"),
]
costs = option(
    "--cost",
    "costs",
    metavar="LABEL=N",
    multiple=True,
    callback=_costs,
    help="Missing a row of this class costs N, where the others cost 1.",
)
report = option(
    "--report", metavar="OUT.html", help="Write a page for those who will use the model."
)
as_json = option("--json", "as_json", is_flag=True, help="Write one JSON object.")
jobs = option("--jobs", "--n-jobs", "n_jobs", type=int, help="Threads.  [default: all cores]")
scheduler = option("--scheduler", metavar="ADDRESS", help="Train on this Dask cluster.")


def gathered(given: dict[str, Any]) -> dict[str, Any]:
    """Replace the options of reading by one `reading`, and those of the columns by `roles`."""
    from duelsvm.formats.csv_layout import ReadOptions

    options = dict(given)
    if "header" in options:
        if options["header"] is False and options["header_rows"]:
            raise click.UsageError("Give --no-header or --header-rows, not both.")
        options["reading"] = ReadOptions(**take_fields(ReadOptions, options))
    if "groups" in options:
        from duelsvm.formats.dataset import Roles

        if options["groups"] is not None and options["time"] is not None:
            raise click.UsageError("Give --groups or --time, not both.")
        options["roles"] = Roles(**take_fields(Roles, options))
    return options


def take_fields(record: type, options: dict[str, Any]) -> dict[str, Any]:
    """Remove, and give, the options that are a dataclass's fields."""
    return {field.name: options.pop(field.name) for field in fields(record)}


def check_learners(learners: list[str], options: dict[str, Any]) -> None:
    """Refuse options that no chosen learner would read."""
    for name, owner in OWN_PARAMETERS.items():
        if options[name] is not None and owner not in learners:
            flag = "--" + name.replace("_", "-")
            chosen = " or ".join(learners)
            raise click.UsageError(f"{flag} applies to --learner {owner}, not to {chosen}.")


def build_classifier(learner: str, options: dict[str, Any]) -> "KernelClassifier":
    """Make and check a classifier from the options that were given."""
    given = {
        name: value
        for name, value in options.items()
        if value is not None and OWN_PARAMETERS.get(name, learner) == learner
    }
    classifier: KernelClassifier = getattr(duelsvm, LEARNERS[learner])(**given)
    classifier._settings()  # refuses a value that is out of range
    return classifier


def was_given(name: str) -> bool:
    """Tell whether an option of the running command is on the command line."""
    source = click.get_current_context().get_parameter_source(name)
    return source is click.core.ParameterSource.COMMANDLINE


def given_words(leaving_out: Collection[str]) -> list[str]:
    """Write the running command's arguments and options again, all but some."""
    words = []
    context = click.get_current_context()
    for parameter in context.command.params:
        name = parameter.name or ""
        if not was_given(name) or name in leaving_out:
            continue
        value = context.params[name]
        flag = parameter.opts[:1] if isinstance(parameter, click.Option) else []
        if isinstance(value, bool):
            words.append((parameter.opts if value else parameter.secondary_opts)[0])
            continue
        if isinstance(value, dict):
            value = [f"{key}={item}".removesuffix(".0") for key, item in value.items()]
        for each in value if isinstance(value, list | tuple) else [value]:
            words += [*flag, str(each)]
    return words


def command_line() -> str:
    """Write the running command again, with the options that bear on its results."""
    name = click.get_current_context().command.name or ""
    return shlex.join(["duelsvm", name, *given_words(leaving_out=PLACES)])


def names_to_tune(options: dict[str, Any]) -> set[str]:
    """Name whichever of C and gamma applies and was not given."""
    from duelsvm.core.kernels.functions import KERNELS

    applies = ["C", "gamma"] if KERNELS[options["kernel"] or "rbf"].scale_gamma else ["C"]
    return {name for name in applies if options[name] is None}


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Send training to a Dask scheduler, if one was named."""
    if address is None:
        yield
        return
    import joblib

    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs the extra: pip install '.[dask]'.") from None
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise ValueError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client, joblib.parallel_config(backend="dask"):
        yield
