"""The evaluation of one model, and the verdict on it.

A score means little alone, so a `Score` also has a baseline, which is what a constant answer gets,
and an interval, which is how far chance could have moved it. An `Evaluation` gives the scores of
held-out rows, and `judge` decides from them whether the model beats the baseline. `train`,
`evaluate` and the report all show that one `Verdict`.
"""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from statistics import fmean
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier

from duelsvm.core.arrays import Array, Matrix
from duelsvm.evaluation.predictions import Confusions, EncodedModel, Predictions
from duelsvm.lazy import computed_once
from duelsvm.models.classifier import Classifier
from duelsvm.search.climb import standard_error
from duelsvm.search.metrics import COST, COUNTED, Metric
from duelsvm.search.rows import Rows, take_rows
from duelsvm.table.pipeline import unwrap
from duelsvm.table.schema import expecting_unfamiliar_rows
from duelsvm.table.values import listed
from duelsvm.training.splits import Split

logger = logging.getLogger(__name__)

Interval = tuple[float, float]
LEVEL = 0.95
NORMAL_QUANTILE = float(ndtri((1 + LEVEL) / 2))
N_BLOCKS = 20  # of rows or groups, each of which the jackknife leaves out once


def wilson(share: float, n_rows: float, quantile: float = NORMAL_QUANTILE) -> Interval:
    """Give Wilson's interval of a share of independent rows. It is sound near 0 and 1 too.

    SciPy's takes only whole counts and the normal quantile. The jackknife needs a fractional
    number of rows, and Student's quantile.
    """
    pull = quantile**2 / n_rows
    centre = share + pull / 2
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = np.clip(np.array([centre - reach, centre + reach]) / (1 + pull), 0, 1)
    return min(float(low), share), max(float(high), share)


def interval_of(predictions: Predictions, metric: Metric, value: float, n_rows: int) -> Interval:
    """Give the 95% interval of a score of `n_rows` rows, of which these may be a sample.

    It is Wilson's for the accuracy of equal, independent rows. Any other is a jackknife, which
    keeps groups whole. It is NaN if there are too few rows or groups.
    """
    is_alone = predictions.groups == ""
    if metric.name == "accuracy" and is_alone.all() and not np.ptp(predictions.weights):
        return wilson(value, n_rows)

    # A unit is a group, or a row that is in none.
    row_numbers = np.arange(len(predictions)).astype(object)
    units, distinct = pd.factorize(np.where(is_alone, row_numbers, predictions.groups))
    n_units = len(distinct)
    if n_units < 2:
        return (0.0, 1.0) if metric.is_share else (np.nan, np.nan)
    blocks = np.random.default_rng(0).permutation(n_units)[units] % N_BLOCKS
    scores = []
    for block in np.unique(blocks):
        with suppress(ValueError, ZeroDivisionError):  # The block held a whole class.
            scores.append(predictions.score(metric, np.flatnonzero(blocks != block)))
    scores = [score for score in scores if np.isfinite(score)]
    if len(scores) < 2:
        return np.nan, np.nan

    variance = (len(scores) - 1) * float(np.var(scores))
    if is_alone.all():  # More rows make a score surer. More rows of the same groups may not.
        variance *= len(predictions) / n_rows
    quantile = float(stdtrit(len(scores) - 1, (1 + LEVEL) / 2))
    if not metric.is_share:
        reach = quantile * np.sqrt(variance)
        return value - reach, value + reach
    # So many independent rows would be as uncertain.
    n_effective = value * (1 - value) / variance if variance > 1e-24 else 0
    return wilson(value, n_effective or n_units, quantile)


class Labelled(NamedTuple):
    """All that a baseline reads of some rows."""

    y: Array
    weights: Array | None

    @classmethod
    def of(cls, rows: Rows, chosen: Array | slice = slice(None)) -> "Labelled":
        """Take the labels and weights of some rows, or of all."""
        weights = None if rows.weights is None else rows.weights[chosen]
        return cls(np.asarray(rows.y)[chosen], weights)


Sides = tuple[Labelled, Labelled]  # the training rows, and the held-out ones


def _constant_score(metric: Metric, train: Labelled, test: Labelled) -> float:
    """Score a model that knows only how common each class was in training."""
    constant = DummyClassifier().fit(np.zeros((len(train.y), 1)), train.y, train.weights)
    return metric.rate(constant, np.zeros((len(test.y), 1)), test.y, test.weights)


def _baseline(metric: Metric, train: Labelled, test: Labelled, part: str) -> float:
    """Give the baseline of some held-out rows, or refuse them if the metric cannot rate them."""
    try:
        baseline = _constant_score(metric, train, test)
        if np.isfinite(baseline):
            return baseline
        cause = "its score is undefined there"
    except ValueError as error:
        cause = str(error).rstrip(".")
    raise ValueError(
        f'`scoring="{metric.name}"` cannot rate the rows of {part}: {cause}. Hold out more rows at '
        "a time, or choose a score such as accuracy or neg_log_loss."
    )


def _fold_baselines(metric: Metric, rows: Rows, splits: Iterable[Split]) -> list[float]:
    return [
        _baseline(metric, Labelled.of(rows, train), Labelled.of(rows, test), "one fold")
        for train, test in splits
    ]


def check_metric(
    metric: Metric, train: Rows, test: Rows | None = None, splits: Iterable[Split] = ()
) -> None:
    """Refuse, before any fit, a metric that cannot rate the labels, the test rows or a split."""
    one_of_each = Labelled(np.unique(train.y), None)
    try:
        _constant_score(metric, one_of_each, one_of_each)
    except (ValueError, TypeError) as error:
        raise ValueError(f'`scoring="{metric.name}"` cannot rate these labels: {error}') from error
    if test is not None:
        if unseen := sorted(set(test.y) - set(one_of_each.y)):
            logger.warning(
                f"only the test rows have the label(s) {listed(unseen)}, "
                "which count against the score."
            )
        _baseline(metric, Labelled.of(train), Labelled.of(test), "the test")
    _fold_baselines(metric, train, splits)


@dataclass(frozen=True)
class Score:
    """A score, that of a constant answer, and the range in which the true score likely lies."""

    value: float
    baseline: float
    interval: Interval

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
        baseline = fmean(_fold_baselines(metric, rows, splits))
        if n_scored is None:
            n_scored = sum(len(test) for _, test in splits)

        # A few folds may agree by chance, so the number of rows sets a floor to the error.
        error = scores.std() / np.sqrt(len(scores))
        if metric.is_share:  # Rows train on one another, which doubles a coin's variance.
            error = max(error, np.sqrt(2 * baseline * (1 - baseline) / n_scored))
        elif len(scores) < 3:  # The spread of so few scores says little.
            error = max(error, standard_error(value, n_scored))
        # The settings are much alike, so they count as fewer independent tries.
        lead = float(ndtri(1 - (1 - LEVEL) / np.sqrt(n_settings)) * error)
        return cls(value, baseline, (value - lead, value + lead))

    @property
    def is_known(self) -> bool:
        """Whether there were enough rows, and time, to set it against the baseline."""
        return not np.isnan([self.baseline, self.interval[0]]).any()

    @property
    def beats_baseline(self) -> bool:
        """Whether its lead is more than chance would give."""
        return bool(self.interval[0] > self.baseline + 1e-12)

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
            interval = interval_of(self.predictions, metric, value, n_rows)
            self._scores[metric.name] = Score(value, self._baseline_by(metric), interval)
        return self._scores[metric.name]

    def _baseline_by(self, metric: Metric) -> float:
        if self.sides:
            part = "the test" if len(self.sides) == 1 else "one fold"
            return fmean(_baseline(metric, train, test, part) for train, test in self.sides)
        # The constant answer is then chosen on these rows themselves.
        rows = self.totals if metric.takes_weights() else self.predictions
        own = Labelled(rows.labels, rows.weights)
        try:
            return _constant_score(metric, own, own)
        except ValueError:
            return np.nan

    def constant_answer(self, metric: Metric) -> str:
        """Give the class that the baseline answers: the commonest, or the costliest to miss."""
        own = Labelled(self.totals.labels, self.totals.weights)
        train = self.sides[-1][0] if self.sides else own
        classes, numbers = np.unique(train.y, return_inverse=True)
        at_stake = np.bincount(numbers, train.weights)
        if metric.name == COST:
            at_stake = at_stake * metric.costs_of(classes)
        return str(classes[at_stake.argmax()])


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
        places = test.X.index if isinstance(test.X, pd.DataFrame) else None
        held_out.append(HeldOut.predicted(model, X, test.y, test.weights, groups, places))
        sides.append((Labelled.of(train), Labelled.of(test)))
    return Evaluation.of(metric, held_out, sides)


def _weighs_classes(classifier: BaseEstimator) -> bool:
    return getattr(getattr(classifier, "_svm", None), "class_weight", None) is not None


def usual_metric(classifier: BaseEstimator) -> Metric:
    """Give what a fitted classifier aims at: its mean cost, or else its accuracy."""
    if not isinstance(classifier, Classifier):
        return Metric("accuracy")
    if classifier._named_costs:
        return Metric(COST, costs=classifier._named_costs)
    is_balanced = _weighs_classes(classifier) and classifier._costs is None
    return Metric("balanced_accuracy" if is_balanced else "accuracy")


class Lead(Enum):
    """What the scores show of a model's lead over the baseline."""

    CLEAR = auto()
    LIKELY = auto()  # The held-out rows are too few to show it alone, but agree with the search.
    NOT_SHOWN = auto()
    UNKNOWN = auto()  # Nothing was scored that could show it.


class Verdict(NamedTuple):
    """Whether a model has learned anything, and one line on what to do about a poor one."""

    lead: Lead
    advice: str | None


def _lead(held_out: Sequence[Evaluation], tuned: Score | None) -> Lead:
    """Held-out rows overrule the search's own score, but a few need only agree with it."""
    scores = []
    for evaluation in held_out:
        # On rows of one class, no model can beat the constant answer.
        n_classes = len(set(evaluation.totals.labels[evaluation.totals.weights > 0]))
        if n_classes > 1 and evaluation.score.is_known:
            scores.append(evaluation.score)
    if not scores and tuned and tuned.is_known:
        scores = [tuned]
    if not scores:
        return Lead.UNKNOWN
    if all(score.beats_baseline for score in scores):
        return Lead.CLEAR
    if tuned and tuned.beats_baseline and all(score.value > score.baseline for score in scores):
        return Lead.LIKELY
    return Lead.NOT_SHOWN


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
    if train is not None:
        never_predicted = _never_predicted(EncodedModel(model), train)
    else:
        confusions = held_out[0].confusions
        precisions = confusions.by_class()["precision"]
        is_own = precisions.index.isin(confusions.classes)
        never_predicted = list(precisions.index[is_own & precisions.isna()])

    lead = _lead(held_out, tuned)
    weighs_classes = _weighs_classes(unwrap(model).classifier)
    remedy = "gather more rows" if weighs_classes else 'try `class_weight="balanced"`'
    advice = None
    if lead is Lead.NOT_SHOWN:
        advice = (
            "The model is no better than always answering the commonest class, as far as these "
            "rows can show. Check that the columns can tell the labels apart; if some classes "
            f"are rare, {remedy}."
        )
    elif never_predicted:
        advice = f"The model never predicts {listed(never_predicted)}; if that matters, {remedy}."
    return Verdict(lead, advice)
