"""The strategies over any scikit-learn classifier."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from duelsvm.core.arrays import Array, Matrix, spans
from duelsvm.core.machine.model import Machine
from duelsvm.learners.foreign import fit_duel, score_duel, score_duels, settings_by_class
from duelsvm.models.classifier import DuelClassifier
from duelsvm.models.limits import Limit, all_but
from duelsvm.models.prediction import DuelPredictor
from duelsvm.models.validation import as_sample, check_parameters, validated
from duelsvm.native.threads import count_threads
from duelsvm.pickling import public
from duelsvm.training.parts import FittedDuels
from duelsvm.training.plan import Plan, held_out_errors
from duelsvm.training.progress import progress_bar
from duelsvm.training.settings import DuelSettings
from duelsvm.training.splits import Fold
from duelsvm.training.workers import cluster_is_active, soonest_return


def _fit_with_folds(
    estimator: Any, X: Matrix, on_first: Array, weights: Array, folds: list[Fold], weighted: bool
) -> tuple[list[Any], float]:
    """Fit one duel and then its folds; also weigh the held-out rows that those get wrong."""
    fitted, mistakes = [fit_duel(estimator, X, on_first, weights, weighted)], 0.0
    for fold in folds:
        fitted.append(fit_duel(estimator, X, on_first, fold.weights, weighted))
        if len(rows := np.flatnonzero(fold.held_out)):
            mistakes += fold.held_out[rows] @ (
                (score_duel(fitted[-1], X[rows]) > 0) != on_first[rows]
            )
    return fitted, mistakes


@public
class MulticlassClassifier(MetaEstimatorMixin, DuelClassifier):  # type: ignore[misc]
    """Any of the ten strategies, with another scikit-learn classifier fighting the duels.

    The parameters not listed here are those of `SVC`. Pickle the model: `save` refuses it.

    Parameters
    ----------
    estimator : classifier
        Scored by its `decision_function`, or else its `predict_proba`, or else its `predict`.
        Sample weights and memberships need it to take `sample_weight`. A dict as its
        `class_weight` names the classes of `y`, and reaches each duel as sample weights.
    pair_error : {"cv"}, default="cv"
        The other two estimates exist only for an SVM.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    estimators_ : list of classifiers
        One for each duel, whose class 1 is the duel's first side.
    pair_errors_ : ndarray of shape (n_classes, n_classes)

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> model = MulticlassClassifier(LogisticRegression(), strategy="adag")
    >>> model.fit([[0], [1], [4], [5], [8], [9]], list("aabbcc")).predict([[4.2]])
    array(['b'], dtype='<U1')
    """

    def __init__(
        self,
        estimator: Any,
        *,
        strategy: str = "max_wins",
        pair_error: str = "cv",
        cv: Any = 5,
        vcf_threshold: float = 10,
        class_order: Any = None,
        tree_metric: str = "euclidean",
        membership: str | None = None,
        membership_radius: float | None = None,
        probability: bool = False,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        random_state: Any = None,
        n_jobs: int | None = -1,
        verbose: bool | int = False,
    ) -> None:
        self._keep_parameters(locals())

    def _settings(self) -> DuelSettings:
        check_parameters("MulticlassClassifier", self.__dict__)
        name = type(self.estimator).__name__
        if not hasattr(self.estimator, "__sklearn_tags__") or not is_classifier(self.estimator):
            raise TypeError(f"The estimator must be a scikit-learn classifier, not {name}.")
        if get_tags(self.estimator).input_tags.pairwise:
            raise ValueError(f"MulticlassClassifier cannot give {name} a precomputed matrix.")
        if self.pair_error != "cv":
            raise ValueError(
                f"pair_error={self.pair_error!r} reads an SVM's solution, which {name} does not "
                "give. Use pair_error='cv'."
            )
        if settings := settings_by_class(self._duellist):
            raise ValueError(
                f"{name}'s {settings[0]} is given class by class, but a duel sees only two "
                "sides. Leave it out, or pass sample_weight."
            )
        return DuelSettings(class_weight=self._class_weight, **self._shared_settings())

    def _limits(self) -> Iterable[Limit]:
        subject = f"A MulticlassClassifier over {type(self.estimator).__name__}"
        advice = "Its duels are not arrays. Use pickle or skops."
        return [Limit(subject, all_but(), advice, TypeError)]

    def _check_weighings(self, sample_weight: Any) -> None:
        name = type(self.estimator).__name__
        weighings = {
            "membership='density'": self.membership,
            "sample_weight": sample_weight,
            "class_weight": self._class_weight,
        }
        for weighing, value in weighings.items():
            if value is not None and not has_fit_parameter(self.estimator, "sample_weight"):
                raise ValueError(f"{weighing} weighs the rows, but {name} takes no sample_weight.")

    @property
    def _class_weight(self) -> dict[Any, float] | None:
        given = self.estimator.get_params(deep=False).get("class_weight")
        return given if isinstance(given, dict) else None

    @property
    def _duellist(self) -> Any:
        """The estimator less its class weights, which a duel would apply to its sides 0 and 1."""
        if self._class_weight is None:
            return self.estimator
        return clone(self.estimator).set_params(class_weight=None)

    def _validate(self, X: Any, reset: bool) -> Matrix:
        tags = get_tags(self).input_tags
        return validated(
            self,
            X,
            accept_sparse=tags.sparse and "csr",
            ensure_all_finite="allow-nan" if tags.allow_nan else True,
            reset=reset,
        )

    def _fit_duels(self, plan: Plan) -> tuple[list[list[Any]], Array]:
        """Give each duel's classifier followed by its folds', and each duel's mistakes."""
        sample, duels, weights, folds = plan.sample, plan.duels, plan.weights, plan.folds
        every = [weights, *(fold.weights for fold in folds)]
        weighted = any(((each != 0) & (each != 1)).any() for each in every)
        members, starts = sample.members(weights)
        duellist = self._duellist

        def task(duel: int) -> Any:
            first, second = duels.sides(duel)
            rows = np.sort(members[spans(starts, np.concatenate([first, second]))])
            own_folds = [Fold(fold.weights[rows], fold.held_out[rows]) for fold in folds]
            on_first = np.isin(sample.labels[rows], first)
            return delayed(_fit_with_folds)(
                duellist, sample.X[rows], on_first, weights[rows], own_folds, weighted
            )

        n_jobs = -1 if cluster_is_active() else count_threads(self.n_jobs)
        run = Parallel(n_jobs=n_jobs, prefer="threads", return_as=soonest_return())
        fitted, mistakes = [], []
        with progress_bar(bool(self.verbose), duels.size, "Training", "duel") as bar:
            for classifiers, wrong in run(map(task, range(duels.size))):
                fitted.append(classifiers if plan.keep_folds else classifiers[:1])
                mistakes.append(wrong)
                bar.update(1)
        return fitted, np.array(mistakes)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit a copy of the estimator for each duel.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Passed on to the estimator.
        groups : array-like of shape (n_samples,), default=None
            The folds of `cv` keep each group on one side. A splitter is given them.

        Returns
        -------
        self
        """
        settings, noted = self._settings(), copy.copy(self)
        self._check_weighings(sample_weight)
        sample = as_sample(noted._validate(X, reset=True), y, sample_weight, groups)
        plan = Plan(settings, sample)
        fitted, mistakes = self._fit_duels(plan)

        def score(fold: int | None, rows: Array) -> Array:
            place = 0 if fold is None else fold + 1
            return score_duels([classifiers[place] for classifiers in fitted], sample.X[rows])

        pair_errors = {}
        if plan.folds and plan.draft.family.is_pairwise:
            pair_errors["cv"] = held_out_errors(sample, plan.duels, plan.folds, mistakes)
        referee, calibration = plan.finish(pair_errors, score, scoring_jobs=1)
        self.estimators_ = [classifiers[0] for classifiers in fitted]
        self.n_features_in_ = sample.X.shape[1]
        self._adopt(
            FittedDuels(
                classes=sample.classes,
                machine=Machine.of_scores(plan.duels.size),
                referee=referee,
                pair_errors=pair_errors,
                calibration=calibration,
                feature_names=getattr(noted, "feature_names_in_", None),
            )
        )
        return self

    def _check_rows(self, X: Any) -> Matrix:
        return self._validate(X, reset=False)

    def _make_predictor(self) -> DuelPredictor:
        width = max(self.n_features_in_, len(self.estimators_))
        return replace(
            super()._make_predictor(), convert=partial(score_duels, self.estimators_), width=width
        )

    def __sklearn_tags__(self) -> Any:
        tags, theirs = super().__sklearn_tags__(), get_tags(self.estimator)
        measures_rows = self.membership is not None or self._is_strategy_that(
            lambda it: it.needs_features
        )
        tags.input_tags.sparse = theirs.input_tags.sparse
        tags.input_tags.allow_nan = theirs.input_tags.allow_nan and not measures_rows
        tags.input_tags.positive_only = theirs.input_tags.positive_only
        return tags
