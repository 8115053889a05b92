"""The evaluation of one model, and the verdict on it.

A score means little alone, so a `Score` also has a baseline, which is what a constant answer gets,
and an interval, which is how far chance could have moved it. An `Evaluation` gives the scores of
held-out rows, and `judge` decides from them whether the model beats the baseline. `train`,
`evaluate` and the report all show that one `Verdict`.
"""

import logging
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from statistics import fmean
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer_names

from duelsvm.core.arrays import Array, Matrix
from duelsvm.evaluation import evidence
from duelsvm.evaluation.intervals import LEVEL, NO_INTERVAL, Interval, class_intervals, interval_of
from duelsvm.evaluation.predictions import Confusions, EncodedModel, Predictions
from duelsvm.lazy import computed_once
from duelsvm.models.classifier import Classifier
from duelsvm.search.baseline import Labelled, Sides, baseline_of, constant_score, fold_baselines
from duelsvm.search.climb import standard_error
from duelsvm.search.metrics import BEST_CONSTANT, COMMONEST_CLASS, COST, COUNTED, Metric
from duelsvm.search.rows import Rows, take_rows
from duelsvm.table.pipeline import unwrap
from duelsvm.table.unfamiliar import expecting_unfamiliar_rows
from duelsvm.table.values import listed
from duelsvm.training.splits import Split

logger = logging.getLogger(__name__)


def check_metric(
    metric: Metric, train: Rows, test: Rows | None = None, splits: Iterable[Split] = ()
) -> None:
    """Refuse, before any fit, a metric that cannot rate the labels, the test rows or a split."""
    one_of_each = Labelled(np.unique(train.y), None)
    try:
        constant_score(metric, one_of_each, one_of_each)
    except (ValueError, TypeError) as error:
        raise ValueError(f'`scoring="{metric.name}"` cannot rate these labels: {error}') from error
    if test is not None:
        if unseen := sorted(set(test.y) - set(one_of_each.y)):
            logger.warning(
                f"only the test rows have the label(s) {listed(unseen)}, "
                "which count against the score."
            )
        baseline_of(metric, Labelled.of(train), Labelled.of(test), "the test")
    fold_baselines(metric, train, splits)


@dataclass(frozen=True)
class Score:
    """A score, that of a constant answer, and the range in which the true score likely lies."""

    value: float
    baseline: float
    interval: Interval
    guessing: float = -np.inf  # the most that guessing could score, where that beats a constant

    @classmethod
    def best_of(
        cls,
        metric: Metric,
        scores: Array,
        rows: Rows,
        splits: Sequence[Split],
        n_settings: int,
        n_scored: float | None = None,
    ) -> "Score":
        """Sum up the winner of a search among `n_settings`, from its score on each split.

        The interval reaches as far as chance could carry the best of so many. `n_scored` counts
        the rows behind the scores, if that is not all the held-out ones.
        """
        value = float(scores.mean())
        baseline = fmean(fold_baselines(metric, rows, splits))
        if n_scored is None:
            n_scored = sum(len(test) for _, test in splits)

        # A few folds may agree by chance, so the number of rows sets a floor to the error.
        error = scores.std() / np.sqrt(len(scores))
        shares = np.bincount(rows.labels) / len(rows)
        shares = shares[shares > 0]
        if metric.name != "accuracy":  # Where classes count alike, the rare ones set the error.
            n_scored *= float(len(shares) ** 2 / np.sum(1 / shares))
        if metric.is_share:  # Rows train on one another, which doubles a coin's variance.
            error = max(error, np.sqrt(2 * baseline * (1 - baseline) / n_scored))
        elif len(scores) < 3:  # The spread of so few scores says little.
            error = max(error, standard_error(value, n_scored))
        # The settings are much alike, so they count as fewer independent tries.
        lead = float(ndtri(1 - (1 - LEVEL) / np.sqrt(n_settings)) * error)

        guessing = baseline
        if metric.name == "recall":
            guessing = 1.0
        elif not metric.is_share:  # Only a few folds show its error, so the lead must be wide.
            guessing += 2 * lead
        elif not metric.name.endswith("accuracy") and not metric.name.startswith("roc_auc"):
            guessing = 2 * shares.max() / (1 + shares.max())  # the F1 of the commonest class
        return cls(value, baseline, (value - lead, value + lead), guessing)

    @property
    def is_known(self) -> bool:
        """Whether there were enough rows, and time, to set it against the baseline."""
        return not np.isnan([self.baseline, self.interval[0]]).any()

    @property
    def beats_baseline(self) -> bool:
        """Whether its lead is more than chance would give."""
        return bool(self.interval[0] > self.baseline + 1e-12)

    @property
    def beats_guessing(self) -> bool:
        """Whether it is also beyond a guess that favours the classes that the score rewards."""
        return self.beats_baseline and self.interval[0] > self.guessing

    def as_loss(self) -> "Score":
        """Turn a negated loss, such as neg_log_loss, back into the loss."""
        low, high = self.interval
        return Score(-self.value, -self.baseline, (max(-high, 0), -low))


class HeldOut(NamedTuple):
    """Encoded rows, a model that has not seen them, and what it says of them."""

    model: EncodedModel
    X: Matrix
    predictions: Predictions
    places: pd.Index | None  # where each row is in the user's table; its name is "row" or "line"

    @classmethod
    def predicted(
        cls,
        model: EncodedModel,
        X: Matrix,
        y: ArrayLike,
        weights: Array | None = None,
        groups: Array | None = None,
        places: pd.Index | None = None,
    ) -> "HeldOut":
        """Ask the model, leaving any refusals aside."""
        predictions = Predictions.of(model.closed_set, model.whole.finish(X), y, weights, groups)
        return cls(model, X, predictions, places)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """How a model did on held-out rows, or how the models of several folds did together."""

    metric: Metric  # the one that the verdict goes by
    confusions: Confusions  # of all the rows
    predictions: Predictions  # of all the rows or, if they were very many, of a sample
    folds: Sequence[HeldOut] = ()  # the rows themselves, if they were kept
    sides: Sequence[Sides] = ()  # of each fold, if the training rows are known
    is_of_training: bool = False  # Then its scores flatter, and have no intervals.
    _scores: dict[str, Score] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, metric: Metric, folds: Sequence[HeldOut], sides: Sequence[Sides] = ()) -> Self:
        """Pool the predictions of some folds."""
        predictions = Predictions.pooled([fold.predictions for fold in folds])
        confusions = Confusions(predictions.classes, [predictions])
        return cls(metric, confusions, predictions, folds, sides)

    @property
    def n_rows(self) -> int:
        """The number of held-out rows."""
        return self.confusions.rows.total()

    @property
    def score(self) -> Score:
        """The score by its own metric."""
        return self.score_by(self.metric)

    @property
    def refused(self) -> float | None:
        """The share of the folds' rows that were refused, if the models are open-set ones."""
        if not self.folds[0].model.may_refuse:
            return None
        are_refused = []
        for fold in self.folds:
            classifier = fold.model.whole.classifier
            answers = classifier.predict(fold.model.whole.finish(fold.X))
            are_refused.append(answers == classifier.unknown_label_)
        return float(np.concatenate(are_refused).mean())

    @computed_once
    def totals(self) -> Predictions:
        """Give one row for each confusion, with all its weight. Scores of labels are the same."""
        weights = self.confusions.weights
        true, predicted = zip(*weights, strict=True)
        return Predictions.of_labels(self.confusions.classes, true, predicted, [*weights.values()])

    def n_scored(self, metric: Metric) -> int:
        """Count the rows behind a score: all of them if their counts are enough."""
        is_counted = metric.name in COUNTED or metric.name == COST
        return self.n_rows if is_counted else len(self.predictions)

    def score_by(self, metric: Metric) -> Score:
        """Give the score by any named metric."""
        if metric.name not in self._scores:
            n_rows = self.n_scored(metric)
            scored = self.totals if n_rows > len(self.predictions) else self.predictions
            value = scored.score(metric)
            interval = NO_INTERVAL
            if not self.is_of_training:
                interval = interval_of(self.predictions, metric, value, n_rows, self.totals)
            self._scores[metric.name] = Score(value, self._baseline_by(metric), interval)
        return self._scores[metric.name]

    def by_class(self) -> pd.DataFrame:
        """Give each class's rows and scores, and the ends of their intervals, as `f1_low`."""
        table = self.confusions.by_class()
        for kind in ("recall", "precision", "f1"):
            ends = class_intervals(self.predictions, kind, self.n_rows, self.totals)
            for end in ("low", "high"):
                table[f"{kind}_{end}"] = np.nan if self.is_of_training else ends[end]
        return table

    def _baseline_by(self, metric: Metric) -> float:
        if self.sides:
            part = "the test" if len(self.sides) == 1 else "one fold"
            return fmean(baseline_of(metric, train, test, part) for train, test in self.sides)
        # The constant answer is then chosen on these rows themselves.
        rows = self.totals if metric.takes_weights() else self.predictions
        own = Labelled(rows.labels, rows.weights)
        try:
            return constant_score(metric, own, own)
        except ValueError:
            return np.nan

    def constant_answer(self, metric: Metric, fold: int = -1) -> str:
        """Give the class that the baseline answers: the commonest, or the costliest to miss."""
        own = Labelled(self.totals.labels, self.totals.weights)
        train = self.sides[fold][0] if self.sides else own
        classes, numbers = np.unique(train.y, return_inverse=True)
        at_stake = np.bincount(numbers, train.weights)
        if metric.name == COST:
            at_stake = at_stake * metric.costs_of(classes)
        return str(classes[at_stake.argmax()])

    @computed_once
    def ranks_rows(self) -> bool:
        """Whether the model sorts the rows by class better than chance, whatever it answers."""
        return evidence.ranks_rows(self.predictions, len(self.sides))

    @computed_once
    def has_lead(self) -> bool:
        """Whether it beats the baseline on the same rows, by more than chance or guessing would."""
        metric = self.metric
        n_folds = len(self.sides)
        if not self.score.value > self.score.baseline:
            return False
        if metric.reads_columns:
            return self.ranks_rows
        if not evidence.answers_inform(self.predictions, n_folds):
            return False
        if metric.name not in ("accuracy", COST):
            return True
        sizes = [len(test.y) for _, test in self.sides] or [len(self.predictions)]
        answers = [self.constant_answer(metric, fold) for fold in range(len(sizes))]
        constant = np.repeat(np.array(answers, object), sizes)
        return evidence.beats_constant(self.predictions, constant, metric, n_folds)


def evaluate(metric: Metric, folds: Iterable[tuple[BaseEstimator, Rows, Rows]]) -> Evaluation:
    """Score whole models on raw held-out rows, and pool the results.

    Each fold is a fitted model, the rows that it was trained on, and those that were held out.
    """
    held_out = []
    sides = []
    for whole, train, test in folds:
        model = EncodedModel(whole)
        with expecting_unfamiliar_rows():
            X = model.encode(test.X)
        groups = None if test.is_timed else test.groups
        held_out.append(HeldOut.predicted(model, X, test.y, test.weights, groups, test.places))
        sides.append((Labelled.of(train), Labelled.of(test)))
    return Evaluation.of(metric, held_out, sides)


def _weighs_classes(classifier: BaseEstimator) -> bool:
    return getattr(getattr(classifier, "_svm", None), "class_weight", None) is not None


def usual_metric(model: BaseEstimator, predictions: Predictions) -> Metric:
    """Give what a whole model aims at: its scorer if that can rate the rows, or else its costs."""
    whole = unwrap(model)
    classifier = whole.classifier
    is_ours = isinstance(classifier, Classifier)
    costs = classifier._named_costs if is_ours else {}
    name = whole.origin.scoring
    if name in get_scorer_names() and not (costs and name in ("accuracy", "balanced_accuracy")):
        with suppress(ValueError, AttributeError, IndexError):  # It may have gained a class.
            metric = Metric.named(name, predictions.known_labels)
            if np.isfinite(predictions.score(metric)):
                return metric
    if costs:
        return Metric(COST, costs=costs)
    is_balanced = is_ours and _weighs_classes(classifier) and classifier._costs is None
    return Metric("balanced_accuracy" if is_balanced else "accuracy")


class Lead(Enum):
    """What the scores show of a model's lead over the baseline."""

    CLEAR = auto()
    LIKELY = auto()  # The held-out rows are too few to show it alone, but agree with the search.
    RANKS = auto()  # It sorts the rows better than chance, though its answers show no lead.
    NOT_SHOWN = auto()
    UNKNOWN = auto()  # Nothing was scored that could show it.


SENTENCES = {
    Lead.CLEAR: "Clearly better than {}.",
    Lead.LIKELY: "Likely better than {}, though the held-out rows are few.",
    Lead.RANKS: "Useful for ranking rows, though its answers alone show no clear lead.",
}


class Verdict(NamedTuple):
    """Whether a model has learned anything, and one line on what to do about a poor one."""

    lead: Lead
    advice: str | None = None
    words: str | None = None  # what there is to say of a useful model

    @property
    def is_useful(self) -> bool | None:
        """Whether it answers or ranks better than chance, or None if nothing could show that."""
        return None if self.lead is Lead.UNKNOWN else self.lead is not Lead.NOT_SHOWN


def _can_show_lead(evaluation: Evaluation) -> bool:
    # On rows of one class, no model can beat the constant answer.
    n_classes = len(set(evaluation.totals.labels[evaluation.totals.weights > 0]))
    return n_classes > 1 and evaluation.score.is_known


def _lead(
    model: BaseEstimator, held_out: Sequence[Evaluation], tuned: Score | None, train: Rows | None
) -> Lead:
    """Held-out rows overrule the search's own score, but a few need only agree with it."""
    held_out = list(filter(_can_show_lead, held_out))
    if held_out:
        if all(evaluation.has_lead for evaluation in held_out):
            return Lead.CLEAR
        is_ahead = all(it.score.value > it.score.baseline for it in held_out)
        if tuned and tuned.beats_guessing and is_ahead:
            return Lead.LIKELY
        return Lead.RANKS if all(it.ranks_rows for it in held_out) else Lead.NOT_SHOWN

    if not (tuned and tuned.is_known):
        return Lead.UNKNOWN
    if tuned.beats_guessing:
        return Lead.CLEAR
    if train is None:
        return Lead.NOT_SHOWN
    with warnings.catch_warnings(action="ignore"):  # The model's own fit has given them.
        if not evidence.ranks_in_folds(model, train):
            return Lead.NOT_SHOWN
    return Lead.CLEAR if tuned.beats_baseline else Lead.RANKS


def _never_predicted(model: EncodedModel, train: Rows) -> list[str]:
    """List the classes that a model does not even give to their own training rows."""
    y = np.asarray(train.y)
    rows_of = pd.Series(y).groupby(y).indices
    for n_rows in (5, 500):  # A few rows settle most classes.
        if not rows_of:
            break
        chosen = np.concatenate([own[:: max(1, len(own) // n_rows)] for own in rows_of.values()])
        with expecting_unfamiliar_rows():
            X = model.encode(take_rows(train.X, chosen))
        for label in set(model.predict(X)):
            rows_of.pop(label, None)
    return [str(label) for label in sorted(rows_of)]


def judge(
    model: BaseEstimator,
    held_out: Sequence[Evaluation],
    tuned: Score | None = None,
    train: Rows | None = None,
) -> Verdict:
    """Decide whether a whole model beats the baseline.

    `held_out` is of test rows, of outer folds, of both or of neither, and `tuned` is the score of
    the search that chose the model. The raw rows `train` show best which classes are never
    predicted; without them, the first evaluation's rows must.
    """
    if any(evaluation.is_of_training for evaluation in held_out):
        return Verdict(Lead.UNKNOWN)
    lead = _lead(model, held_out, tuned, train)
    classifier = unwrap(model).classifier
    has_costs = bool(getattr(classifier, "_named_costs", None))
    baseline = BEST_CONSTANT if has_costs else COMMONEST_CLASS
    if lead is Lead.NOT_SHOWN:
        is_weighed = has_costs or _weighs_classes(classifier)
        remedy = "gather more rows" if is_weighed else 'try `class_weight="balanced"`'
        advice = (
            f"The model is no better than {baseline}, as far as these rows can show. Check that "
            f"the columns can tell the labels apart; if some classes are rare, {remedy}."
        )
        return Verdict(lead, advice)

    if train is not None:
        never_predicted = _never_predicted(EncodedModel(model), train)
    else:
        confusions = held_out[0].confusions
        precisions = confusions.by_class()["precision"]
        is_own = precisions.index.isin(confusions.classes)
        never_predicted = list(precisions.index[is_own & precisions.isna()])
    name = held_out[0].metric.name if held_out else unwrap(model).origin.scoring
    if name in get_scorer_names():
        baseline = Metric(str(name)).constant_answer
    sentences = [SENTENCES[lead].format(baseline)] if lead in SENTENCES else []
    if never_predicted:
        sentences.append(f"The model never predicts {listed(never_predicted)}.")
    return Verdict(lead, words=" ".join(sentences) or None)
