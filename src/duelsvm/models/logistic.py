"""`KernelLogistic`: duels of the logistic loss, on a basis that they all share."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from duelsvm.core.machine.basis import Basis
from duelsvm.learners.planes import Learner
from duelsvm.models import BASIS_SIZE
from duelsvm.models.classifier import assemble, require
from duelsvm.models.kernel_classifier import KernelClassifier, LabelledRows, Penalty
from duelsvm.models.limits import Limit, Use
from duelsvm.models.update import refit_with_classes
from duelsvm.models.validation import CV, FINITE_POSITIVE, KERNEL_OF_FEATURES
from duelsvm.pickling import public
from duelsvm.training.splits import Seed


@public
class KernelLogistic(KernelClassifier):
    """Kernel logistic regression, in time that is linear in the rows.

    All duels share one basis of training rows, so the model stays small. Where classes overlap,
    it ranks rows better than an SVM does. The parameters not listed here are those of `SVC`.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the logistic loss, as in scikit-learn's `LogisticRegression`.
    kernel : {"rbf", "laplacian", "linear", "poly", "sigmoid"}, default="rbf"
    n_vectors : int, default=1500
        The most rows in the basis, which is as balanced as the classes allow. The fit is exact if
        there are no more rows than this.
    probability : bool, default=False
        Calibrate on out-of-fold scores, as `SVC` does. Otherwise `predict_proba` takes the duels'
        scores for their log-odds.
    tol : float, default=1e-3
        It stops when a step would change the scores of the doubtful rows by less.
    max_iter : int, default=-1
        The limit on each duel's steps; -1 leaves only a safety limit.

    Attributes
    ----------
    support_, support_vectors_, n_support_
        The basis, without the rows that add nothing to its span.
    dual_coef_ : sparse matrix of shape (n_duels, n_vectors)
        The other attributes are those of `SVC`.

    Examples
    --------
    >>> model = KernelLogistic(C=10).fit([[0], [1], [2], [3]], list("aabb"))
    >>> model.predict_proba([[1.5]]).round(2)
    array([[0.5, 0.5]])
    """

    _own_rules: ClassVar = {"C": [FINITE_POSITIVE], "kernel": [KERNEL_OF_FEATURES]}

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        n_vectors: int = BASIS_SIZE,
        strategy: str = "max_wins",
        degree: int = 3,
        coef0: float = 0.0,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        random_state: Seed = None,
        pair_error: str = "cv",
        cv: CV = 5,
        vcf_threshold: float = 10,
        class_order: Sequence[Any] | None = None,
        tree_metric: str = "euclidean",
        membership: str | None = None,
        membership_radius: float | None = None,
        n_jobs: int | None = -1,
        max_time: float | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _learner(self, C: Penalty) -> Learner:
        return Learner.logistic(C)

    def _has_probabilities(self) -> bool:
        return True

    def _limits(self) -> Iterable[Limit]:
        advice = "All its duels share one basis, and it has no support vectors. Use SVC."
        own = Limit("A KernelLogistic", [Use.LIBSVM, Use.OPEN_SET, Use.CELLS], advice)
        return [own, *super()._limits()]

    @property
    def dual_coef_(self) -> sp.csr_array:
        """Each duel's coefficients on the basis."""
        return self._parts.sign * self._parts.machine.coefficients

    def with_classes(
        self, X_new: ArrayLike, y_new: ArrayLike, old: LabelledRows | None = None
    ) -> Self:
        """Give a copy with more classes, fitted on the `old` rows and the new with the same gamma.

        Its basis cannot stand in for the old rows, as support vectors can, so it needs them.
        """
        parts = self._record
        require(self, Use.UPDATE)
        new_rows, old_rows = self._new_and_old_rows(X_new, y_new, old)
        if old_rows is None:
            raise ValueError(
                "A KernelLogistic needs the old rows to gain a class, as all its duels share one "
                "basis. Give them too, with `old`."
            )
        grown = refit_with_classes(parts, self._settings(), new_rows, old_rows)
        return self._with_parts(grown)

    def without_classes(self, labels: ArrayLike) -> Self:
        """Give a copy without some classes' duels, and with no row of theirs. Nothing is trained.

        The other duels used those rows too. They keep their scores at the vectors that are left.
        """
        smaller = super().without_classes(labels)
        whole, parts = self._record, smaller._record
        stays = np.isin(whole.classes, parts.classes)
        first, second = np.triu_indices(len(stays), 1)
        machine = parts.machine
        scores = whole.machine.exact.scores(machine.vectors)[:, stays[first] & stays[second]]
        whitening = Basis(machine.kernel, machine.vectors).whitening
        coefficients = sp.csr_array((scores - machine.biases).T @ whitening @ whitening.T)
        return assemble(
            smaller, replace(parts, machine=replace(machine, coefficients=coefficients))
        )
