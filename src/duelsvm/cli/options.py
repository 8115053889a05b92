"""The options that several commands take, and how they become the library's objects.

Help must come at once, so the library is imported only inside the functions.
"""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeVar

import click
from cloup import option_group

import duelsvm
from duelsvm.core.kernels import KERNEL_NAMES
from duelsvm.models import LEARNERS, OWN_PARAMETERS

if TYPE_CHECKING:
    from duelsvm.formats.csv_layout import ReadOptions
    from duelsvm.formats.dataset import Roles
    from duelsvm.models.kernel_classifier import KernelClassifier

Command = TypeVar("Command", bound=Callable[..., Any])


def _choice(*names: str) -> "click.Choice[str]":
    return click.Choice(names, case_sensitive=False)


def _number_or(*words: str) -> Callable[[Any, Any, str | None], Any]:
    def convert(context: Any, parameter: Any, value: str | None) -> Any:
        try:
            return value if value is None or value in words else float(value)
        except ValueError:
            raise click.BadParameter(
                f"{value!r} is not a number or {' or '.join(words)}."
            ) from None

    return convert


def _separator(context: Any, parameter: Any, value: str | None) -> str | None:
    value = {"tab": "\t", r"\t": "\t", "space": " "}.get(value or "", value)
    if value is not None and (len(value) != 1 or value in '"\r\n'):
        raise click.BadParameter("give one character, 'tab' or 'space'.")
    return value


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


def _group(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


reading = option_group(
    "Reading the file",
    click.option("--encoding", default="utf-8", show_default=True, help="The text's encoding."),
    click.option(
        "--sep", "separator", callback=_separator, help="The separator, if not the one found."
    ),
    click.option(
        "--decimal", type=_choice(".", ","), help="The decimal mark, if not the one found."
    ),
    click.option("--header/--no-header", default=None, help="Whether the first row has names."),
    click.option(
        "--header-rows",
        type=click.IntRange(1),
        metavar="N",
        help="The header's lines, of which the first gives the names.",
    ),
    click.option("--sheet", help="The worksheet of an xlsx file."),
)
target = click.option(
    "--target", metavar="COL", help="The labels' column: a name, or a number from 1."
)
drop = click.option("--drop", metavar="COL", multiple=True, help="Leave columns out.")
columns = _group(
    click.option("--text", metavar="COL", multiple=True, help="Treat columns as categories."),
    click.option("--words", metavar="COL", multiple=True, help="Treat columns as prose."),
    click.option(
        "--use", metavar="COL", multiple=True, help="Keep columns that would be left out."
    ),
    click.option(
        "--missing", metavar="WORD", multiple=True, help="A word that stands for an empty cell."
    ),
    click.option("--date-format", metavar="F", help="How dates are written, such as %d/%m/%Y."),
    click.option(
        "--scale",
        type=_choice("minmax", "standard", "none"),
        default="minmax",
        help="To [-1, 1] (the default), to unit variance, or not.",
    ),
    click.option("--weight", metavar="COL", help="Weigh the rows, in training and in scores."),
)
splits = _group(
    click.option("--groups", metavar="COL", help="Keep each group on one side of every split."),
    click.option("--time", metavar="COL", help="Always validate on later rows."),
    click.option("--cv", type=click.IntRange(2), default=5, show_default=True, help="Folds."),
    click.option(
        "--scoring",
        metavar="NAME",
        help="A scorer of scikit-learn.  [default: accuracy; balanced, with --class-weight]",
    ),
    click.option("--seed", "random_state", type=int, help="Shuffles the folds."),
)
svm = _group(
    click.option(
        "-C",
        "C",
        metavar="NUMBER",
        callback=_number_or("svmlight"),
        help="The penalty, or 'svmlight'.",
    ),
    click.option(
        "--gamma",
        metavar="NUMBER",
        callback=_number_or("scale", "auto"),
        help="The kernel's gamma, or 'scale' or 'auto'.",
    ),
    click.option("--kernel", type=_choice(*KERNEL_NAMES), help="The kernel.  [default: rbf]"),
    click.option("--degree", type=int, help="Of the polynomial kernel.  [default: 3]"),
    click.option(
        "--coef0", type=float, help="Of the polynomial and sigmoid kernels.  [default: 0]"
    ),
    click.option("--class-weight", type=_choice("balanced"), help="Weigh small classes up."),
)
methods = _group(
    click.option(
        "--break-ties/--no-break-ties",
        default=None,
        help="Settle tied votes by scores (the default), or as LIBSVM does.",
    ),
    click.option(
        "--pair-error",
        type=_choice("cv", "support", "margin"),
        help="What orders the pairs.  [default: cv]",
    ),
    click.option("--vcf-threshold", type=float, help="Of vcf, as a percentage.  [default: 10]"),
    click.option(
        "--tree-metric",
        type=_choice("euclidean", "seuclidean", "mahalanobis", "manhattan"),
        help="The distance between classes, for bdt and apbdt.  [default: euclidean]",
    ),
    click.option(
        "--membership-radius", type=float, help="Of --membership.  [default: from the data]"
    ),
    click.option("--epsilon", type=float, help="The band of npsvm.  [default: 0.1]"),
    click.option("--C-band", "C_band", type=float, help="The band's penalty.  [default: C]"),
    click.option(
        "--plane-distance",
        type=_choice("functional", "geometric"),
        help="Of npsvm.  [default: functional]",
    ),
)
solver = _group(
    click.option("--max-time", type=float, help="Seconds for the tuning, and as many for a fit."),
    click.option("--tol", type=float, help="The solver's tolerance.  [default: 0.001]"),
    click.option("--max-iter", type=int, help="Iterations for each plane."),
    click.option("--cache-size", type=float, help="Megabytes of kernel values.  [default: 200]"),
)
costs = click.option(
    "--cost",
    "costs",
    metavar="LABEL=N",
    multiple=True,
    callback=_costs,
    help="Missing a row of this class costs N, where the others cost 1.",
)
report = click.option(
    "--report", metavar="OUT.html", help="Write a page for those who will use the model."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Write one JSON object.")
jobs = click.option("--jobs", "--n-jobs", "n_jobs", type=int, help="Threads.  [default: all cores]")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Train on this Dask cluster.")


def take_read_options(options: dict[str, Any]) -> "ReadOptions":
    """Remove the `reading` group from a command's options."""
    from duelsvm.formats.csv_layout import ReadOptions

    if options["header"] is False and options["header_rows"]:
        raise click.UsageError("Give --no-header or --header-rows, not both.")
    names = ("encoding", "separator", "decimal", "header", "header_rows", "sheet")
    return ReadOptions(**{name: options.pop(name) for name in names})


def take_roles(options: dict[str, Any]) -> "Roles":
    """Remove what the options say of the columns' roles."""
    from duelsvm.formats.dataset import Roles

    if options["groups"] is not None and options["time"] is not None:
        raise click.UsageError("Give --groups or --time, not both.")
    return Roles(**{role.name: options.pop(role.name) for role in fields(Roles)})


def take_scoring(options: dict[str, Any]) -> str:
    """Remove ``--scoring``, and give the checked name of a scorer."""
    default = "balanced_accuracy" if options["class_weight"] else "accuracy"
    return checked_scorer(options.pop("scoring") or default)


def checked_scorer(name: str) -> str:
    """Refuse a name that is no scorer of scikit-learn."""
    from difflib import get_close_matches

    from sklearn.metrics import get_scorer_names

    name = name.lower()
    if name not in get_scorer_names():
        near = get_close_matches(name, get_scorer_names()) or ["accuracy", "f1_macro"]
        raise click.UsageError(
            f"--scoring {name!r} is not one of scikit-learn's scorers. Try {' or '.join(near)}."
        )
    return name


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


def command_line() -> str:
    """Write the running command again, with the options that bear on its results."""
    context = click.get_current_context()
    words = ["duelsvm", context.command.name or ""]
    for option in context.command.params:
        name = option.name or ""
        if not was_given(name) or name in ("report", "output", "plot", "checkpoint", "scheduler"):
            continue
        value = context.params[name]
        flag = option.opts[:1] if isinstance(option, click.Option) else []
        if isinstance(value, bool):
            words.append((option.opts if value else option.secondary_opts)[0])
            continue
        if isinstance(value, dict):
            value = [f"{key}={item:g}" for key, item in value.items()]
        for each in value if isinstance(value, list | tuple) else [value]:
            words += [*flag, str(each)]
    return shlex.join(words)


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
