"""The strategies over any scikit-learn classifier.

A copy of that classifier is fitted for each duel. Their scores then take the place of a row's
features, so that the strategies and the calibration work on them as they do on an SVM's.
"""

import copy
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from duelsvm.core.arrays import Array, Matrix, spans
from duelsvm.core.machine.model import Machine
from duelsvm.learners.foreign import fit_duel, score_duel, score_duels, settings_by_class
from duelsvm.models.classifier import DuelClassifier
from duelsvm.models.limits import Limit, Use
from duelsvm.models.prediction import DuelPredictor
from duelsvm.models.validation import CV, PerRow, as_sample, check_parameters, validated
from duelsvm.native.threads import count_threads
from duelsvm.pickling import public
from duelsvm.training.parts import FittedDuels
from duelsvm.training.plan import Plan, held_out_errors
from duelsvm.training.progress import progress_bar
from duelsvm.training.settings import DuelSettings
from duelsvm.training.splits import Fold, Seed
from duelsvm.training.workers import cluster_is_active, soonest_return


def _fit_with_folds(
    estimator: BaseEstimator,
    X: Matrix,
    on_first: Array,
    weights: Array,
    folds: list[Fold],
    weighted: bool,
) -> tuple[list[BaseEstimator], float]:
    """Fit one duel and then its folds. Also give the weight of the held-out rows that they miss."""
    fitted = [fit_duel(estimator, X, on_first, weights, weighted)]
    mistakes = 0.0
    for fold in folds:
        fitted.append(fit_duel(estimator, X, on_first, fold.weights, weighted))
        rows = np.flatnonzero(fold.held_out)
        if len(rows):
            is_wrong = (score_duel(fitted[-1], X[rows]) > 0) != on_first[rows]
            mistakes += fold.held_out[rows] @ is_wrong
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
        estimator: BaseEstimator,
        *,
        strategy: str = "max_wins",
        pair_error: str = "cv",
        cv: CV = 5,
        vcf_threshold: float = 10,
        class_order: Sequence[Any] | None = None,
        tree_metric: str = "euclidean",
        membership: str | None = None,
        membership_radius: float | None = None,
        probability: bool = False,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        random_state: Seed = None,
        n_jobs: int | None = -1,
        verbose: bool | int = False,
    ) -> None:
        self._keep_parameters(locals())

    def _settings(self) -> DuelSettings:
        check_parameters("MulticlassClassifier", vars(self))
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
        by_class = settings_by_class(self._duel_estimator)
        if by_class:
            raise ValueError(
                f"{name}'s {by_class[0]} is given class by class, but a duel sees only two "
                "sides. Leave it out, or pass sample_weight."
            )
        return DuelSettings(class_weight=self._class_weight, **self._shared_settings())

    def _limits(self) -> Iterable[Limit]:
        subject = f"A MulticlassClassifier over {type(self.estimator).__name__}"
        advice = "Its duels are not arrays. Use pickle or skops."
        return [Limit(subject, list(Use), advice, TypeError)]

    @property
    def _class_weight(self) -> dict[Any, float] | None:
        given = self.estimator.get_params(deep=False).get("class_weight")
        return given if isinstance(given, dict) else None

    @property
    def _duel_estimator(self) -> BaseEstimator:
        """The estimator less its class weights, which a duel would apply to its sides 0 and 1."""
        if self._class_weight is None:
            return self.estimator
        return clone(self.estimator).set_params(class_weight=None)

    def _check_rows(self, X: ArrayLike, reset: bool = False) -> Matrix:
        tags = get_tags(self).input_tags
        return validated(
            self,
            X,
            accept_sparse="csr" if tags.sparse else False,
            ensure_all_finite="allow-nan" if tags.allow_nan else True,
            reset=reset,
        )

    def _set_conversion(self, predictor: DuelPredictor) -> None:
        predictor.convert = partial(score_duels, self.estimators_)
        predictor.width = max(self.n_features_in_, len(self.estimators_))

    def _fit_duels(self, plan: Plan) -> tuple[list[list[BaseEstimator]], Array]:
        """Give each duel's classifier followed by its folds', and each duel's mistakes."""
        sample, duels, weights, folds = plan.sample, plan.duels, plan.weights, plan.folds
        # Weights of 0 and 1 only choose rows, which any estimator allows.
        all_weights = [weights, *(fold.weights for fold in folds)]
        weighted = any(((each != 0) & (each != 1)).any() for each in all_weights)
        active_rows, starts = sample.active_rows(weights)
        estimator = self._duel_estimator

        def task(duel: int) -> object:
            first, second = duels.sides(duel)
            rows = np.sort(active_rows[spans(starts, np.concatenate([first, second]))])
            own_folds = [Fold(fold.weights[rows], fold.held_out[rows]) for fold in folds]
            on_first = np.isin(sample.labels[rows], first)
            return delayed(_fit_with_folds)(
                estimator, sample.X[rows], on_first, weights[rows], own_folds, weighted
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

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: PerRow = None, *, groups: PerRow = None
    ) -> Self:
        """Fit a copy of the estimator for each duel, on the arguments of `SVC.fit`.

        The weights are passed on to the estimator.
        """
        settings = self._settings()
        name = type(self.estimator).__name__
        sources = {
            "membership='density'": self.membership,
            "sample_weight": sample_weight,
            "class_weight": settings.class_weight,
        }
        for source, value in sources.items():
            if value is not None and not has_fit_parameter(self.estimator, "sample_weight"):
                raise ValueError(f"{source} weighs the rows, but {name} takes no sample_weight.")
        scratch = copy.copy(self)  # A fit that fails must leave the columns' names as they were.
        sample = as_sample(scratch._check_rows(X, reset=True), y, sample_weight, groups)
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
        record = FittedDuels(
            classes=sample.classes,
            machine=Machine.of_scores(plan.duels.size),
            referee=referee,
            pair_errors=pair_errors,
            calibration=calibration,
            feature_names=getattr(scratch, "feature_names_in_", None),
        )
        self._adopt(record)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        theirs = get_tags(self.estimator)
        needs_features = self._strategy is not None and self._strategy.needs_features
        measures_rows = needs_features or self.membership is not None
        tags.input_tags.sparse = theirs.input_tags.sparse
        tags.input_tags.allow_nan = theirs.input_tags.allow_nan and not measures_rows
        tags.input_tags.positive_only = theirs.input_tags.positive_only
        return tags
