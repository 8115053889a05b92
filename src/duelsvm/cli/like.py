"""``train --like MODEL``: take a model's options, and set its score beside the new model's."""

import logging
import shlex
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from duelsvm.cli import options as shared
from duelsvm.evaluation.scores import Score, evaluate
from duelsvm.evaluation.training_rows import may_have_seen
from duelsvm.formats.dataset import find_columns
from duelsvm.formats.model_file import load
from duelsvm.models.table_model import TablePipeline
from duelsvm.search.metrics import Metric
from duelsvm.search.rows import Rows
from duelsvm.table.labels import as_classes, matched_costs
from duelsvm.table.pipeline import schema_of, unwrap

logger = logging.getLogger(__name__)

# A model keeps no option that names a file, speaks of the machine, or only asks for more output.
NOT_KEPT = {"data", "like", "as_json", "nested", "n_jobs", "cache_size", *shared.PLACES}
# Options that cannot be combined. A flag from one side overrules the model's on the other.
RIVALS = [
    (["groups"], ["time"]),
    (["auto"], [flag.lstrip("-") for flag in shared.AUTO_CHOOSES]),
    (["cell_size"], ["max_vectors"]),
    (["cell_size", "max_vectors"], ["reject_rate", "unknown_label"]),
]
COLUMN_OPTIONS = ("target", "groups", "time", "weight", "drop", "text", "words", "use")
LEAST_ROWS = 20  # to compare two models on


def kept_flags() -> list[str]:
    """Give the words of the running ``train`` that its model is to remember."""
    return shared.given_words(leaving_out=NOT_KEPT)


def _is_overruled(name: str, typed: set[str]) -> bool:
    """Tell whether some typed options, all of which are on, rule another one out."""
    pairs = [set(pair) for one, other in RIVALS for pair in product(one, other)]
    return any({name, own} in pairs for own in typed)


def _by_name(option: str, value: Any, schema: Any) -> Any:
    """Give the columns that an option numbered by their old names, as their order may change."""
    if option not in COLUMN_OPTIONS or not getattr(schema, "has_names_", False):
        return value
    names: list[str] = []
    for asked in [value] if isinstance(value, str) else value:
        has_number = any(part.isdecimal() for part in asked.split(","))
        names += find_columns([asked], schema.file_columns_, option) if has_number else [asked]
    return names[0] if isinstance(value, str) else tuple(names)


def take_options(context: click.Context) -> None:
    """Give the running command the options of its ``--like``, as if they had been typed."""
    path = context.params["like"]
    whole = unwrap(load(path))
    if whole.origin.flags is None:
        raise ValueError(
            f"{path} does not record the options that it was trained with, as only the models of "
            "duelsvm train, from version 0.4, do. Type them again, without --like."
        )
    logger.info(f"Taking the options of {path}: {shlex.join(whole.origin.flags) or 'none'}")
    words = ["-", *whole.origin.flags]
    earlier = context.command.make_context("train", words, help_option_names=[])

    typed = set(filter(shared.was_given, context.params))
    turned_on = {name for name in typed if context.params[name] is not False}
    for parameter in context.command.params:
        name = parameter.name or ""
        source = earlier.get_parameter_source(name)
        if source is not click.core.ParameterSource.COMMANDLINE or name in NOT_KEPT:
            continue
        if name in typed or _is_overruled(name, turned_on):
            logger.info(f"Your flags overrule its {parameter.opts[0]}.")
        else:
            context.params[name] = _by_name(name, earlier.params[name], schema_of(whole))
            context.set_parameter_source(name, source)

    # The model knows these better than its flags do: `update` sets costs, and ``--report`` asks
    # for probabilities. The labels may no longer be the last column.
    classifier = whole.classifier
    if "costs" not in typed and classifier._named_costs:
        context.params["costs"] = classifier._named_costs
        context.set_parameter_source("costs", click.core.ParameterSource.COMMANDLINE)
    context.params["probability"] |= classifier._svm.probability
    context.params["target"] = context.params["target"] or schema_of(whole).target_


class Rematch(NamedTuple):
    """The old model's score and the new one's, on the test rows that neither was fitted on."""

    name: str  # of the old model's file, without its folder
    scores: tuple[Score, Score] | None = None
    n_rows: int = 0
    why_not: str | None = None  # if there are no scores

    def in_words(self, metric: Metric) -> str:
        """Give the line of the summary."""
        if self.scores is None:
            return f"{self.name} cannot be compared with this one: {self.why_not}"
        old, new = (
            f"{metric.show(it.value)} ({metric.show_interval(it.interval)})" for it in self.scores
        )
        return (
            f"on {self.n_rows:,} test rows that neither was fitted on, the {metric.words} is "
            f"{old} for {self.name}, and {new} for this one"
        )

    def fields(self) -> dict[str, object]:
        """Give the fields of ``--json``."""
        old, new = (it.value for it in self.scores) if self.scores else (None, None)
        return {"score": old, "new_score": new, "rows": self.n_rows, "why_not": self.why_not}


def rematch(path: str, new: TablePipeline, metric: Metric, train: Rows, test: Rows) -> Rematch:
    """Score the model of a file beside a new one, which was fitted on `train`."""
    old = load(path)
    name = Path(path).name
    try:
        test = _unseen_rows(old, test)
        old_score = _score_of_old(old, metric, train, test)
        new_score = evaluate(metric, [(new, train, test)]).score
    except ValueError as error:  # It may also be that the old model cannot read the new rows.
        return Rematch(name, why_not=str(error).rstrip("."))
    return Rematch(name, (old_score, new_score), len(test))


def _unseen_rows(old: TablePipeline, test: Rows) -> Rows:
    seen = unwrap(old).origin.seen
    if not seen:
        raise ValueError("it does not record which rows it was fitted on")
    if test.group_names is not None and not schema_of(unwrap(old)).groups_:
        raise ValueError("it was trained without groups, so it may know those of the test rows")
    unseen = test.take(np.flatnonzero(~may_have_seen(seen, old, test)))
    if len(unseen) < LEAST_ROWS:
        raise ValueError(f"only {len(unseen)} of the test rows are surely new to it")
    return unseen


def _score_of_old(old: TablePipeline, metric: Metric, train: Rows, test: Rows) -> Score:
    """Score a model that may spell the labels otherwise."""
    if metric.needs_probabilities and not hasattr(old, "predict_proba"):
        raise ValueError(f"it has no probabilities, which the {metric.words} needs")
    train, test = (replace(rows, y=as_classes(rows.y, old.classes_)) for rows in (train, test))
    if not set(test.y) & set(old.classes_):
        raise ValueError("none of the labels is one of its classes")
    metric = Metric.named(metric.name, train.y, matched_costs(metric.costs, old.classes_))
    return evaluate(metric, [(old, train, test)]).score
