"""The kernel classifiers: `SVC`, `NPSVC`, and the one that a LIBSVM model is read into."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from duelsvm.core.arrays import Matrix
from duelsvm.core.kernels.layout import squared_norms
from duelsvm.core.sparse import canonical, resized
from duelsvm.learners import c_svm, npsvm, squared_hinge
from duelsvm.learners.planes import Learner
from duelsvm.models.kernel_classifier import KernelClassifier, Penalty
from duelsvm.models.logistic import KernelLogistic
from duelsvm.models.validation import CV, POSITIVE_PAIR, RULES, CallableKernel
from duelsvm.pickling import public
from duelsvm.training.parts import Parts
from duelsvm.training.splits import Seed


@public
class SVC(KernelClassifier):
    """A C-support vector classifier that replaces ``sklearn.svm.SVC``.

    Parameters
    ----------
    C : float or "svmlight", default=1.0
        The penalty for a margin violation, or SVM-light's rule for choosing it for each duel.
    loss : {"hinge", "squared_hinge"}, default="hinge"
        Whether that penalty grows with the violation, as in LIBSVM, or with its square. Where
        classes overlap, the square ranks rows better, and has more support vectors.
    kernel : str or callable, default="rbf"
        "rbf", "laplacian", "linear", "poly", "sigmoid" or "precomputed". A callable takes two
        sets of rows and returns their kernel matrix.
    degree : int, default=3
        Of the polynomial kernel.
    gamma : float or {"scale", "auto"}, default="scale"
        "scale" is 1 / (n_features * variance of X), with sample weights as repetitions. For the
        Laplacian kernel it is 1 / the rows' mean Manhattan distance from their centre.
    coef0 : float, default=0.0
        The constant of the polynomial and sigmoid kernels.
    shrinking : bool, default=True
        Work on the variables that are likely to move. It changes speed, not the solution.
    probability : bool, default=False
        Calibrate `predict_proba` on out-of-fold scores. It does not change `predict`.
    tol : float, default=1e-3
        The tolerance on optimality, as in LIBSVM.
    cache_size : float, default=None
        Megabytes of kernel values, for all threads together. By default 200, or up to 1,024 for
        many rows of 100 features or more, as far as the free memory allows.
    class_weight : dict or "balanced", default=None
        Each class's factor on C.
    verbose : bool, default=False
        Show a progress bar.
    max_iter : int, default=-1
        The limit on each plane's iterations; -1 leaves only a safety limit.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` scores each class or each pair.
    break_ties : bool, default=True
        Give tied votes to the larger sum of scores. False gives LIBSVM's lowest-index rule.
    random_state : int or RandomState, default=None
        Shuffles the folds. None is a fixed seed.
    strategy : str, default="max_wins"
        Over pairs: "max_wins", "ddag", "adag", "radag", "se", "we" or "vcf". One against the
        rest: "ovr". A tree of classes: "bdt" or "apbdt".
    pair_error : {"cv", "support", "margin"}, default="cv"
        The estimate that orders the pairs for "radag", "se", "we" and "vcf".
    cv : int, splitter or list of splits, default=5
        The folds for pair errors and calibration.
    vcf_threshold : float, default=10
        Classes within this percentage of the top vote are candidates for "vcf".
    class_order : list, default=None
        The order that "ddag" and "adag" start from; by default, `classes_`.
    tree_metric : {"euclidean", "seuclidean", "mahalanobis", "manhattan"}, default="euclidean"
        The distance between class centres from which the tree grows.
    membership : {None, "density"}, default=None
        Weigh each row by `density_membership`, to resist wrong labels.
    membership_radius : float, default=None
        The radius of those memberships; by default, it follows from the data.
    n_jobs : int, default=-1
        Threads, counted as joblib does. The results do not depend on it.
    max_time : float, default=None
        Seconds after which the fit returns what it has, with a `ConvergenceWarning`.
    warm_start : bool, default=False
        Keep the last fit's duels whose rows and parameters did not change. ``gamma="scale"``
        then keeps its value, as long as two classes are unchanged.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    support_ : ndarray of shape (n_SV,)
    support_vectors_ : {ndarray, sparse matrix} of shape (n_SV, n_features)
    n_support_ : ndarray of shape (n_classes,)
    dual_coef_ : {ndarray, sparse matrix} of shape (n_classes - 1, n_SV)
        In scikit-learn's layout. With "ovr" or a tree: sparse, of shape (n_duels, n_SV).
    intercept_ : ndarray of shape (n_duels,)
    coef_ : {ndarray, sparse matrix} of shape (n_duels, n_features)
        With a linear kernel only.
    pair_errors_ : ndarray of shape (n_classes, n_classes)
    gamma_ : float
    class_weight_ : ndarray of shape (n_classes,)
    n_iter_ : ndarray of shape (n_duels,)
        Iterations in the last fit: 0 for a duel that a warm start kept.
    fit_status_ : int
        1 if a duel stopped short, otherwise 0.
    shape_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> SVC(strategy="ddag").fit([[0], [1], [4], [5], [8], [9]], list("aabbcc")).predict([[4.2]])
    array(['b'], dtype='<U1')
    """

    def __init__(
        self,
        *,
        C: float | str = 1.0,
        loss: str = "hinge",
        kernel: str | CallableKernel = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-3,
        cache_size: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        random_state: Seed = None,
        strategy: str = "max_wins",
        pair_error: str = "cv",
        cv: CV = 5,
        vcf_threshold: float = 10,
        class_order: Sequence[Any] | None = None,
        tree_metric: str = "euclidean",
        membership: str | None = None,
        membership_radius: float | None = None,
        n_jobs: int | None = -1,
        max_time: float | None = None,
        warm_start: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def _learner(self, C: Penalty) -> Learner:
        return Learner.of(c_svm if self.loss == "hinge" else squared_hinge, C)


@public
class NPSVC(KernelClassifier):
    """A classifier whose duels have two planes, each through one side and away from the other.

    The side with the nearer plane wins. The parameters not listed here are those of `SVC`.
    ``NPSVC(strategy="ddag", membership="density", plane_distance="geometric")`` is DAG-F-NPSVM.

    Parameters
    ----------
    C : float, pair of floats or "svmlight", default=1.0
        The penalty for a row of the other side that comes within 1 of a plane. A pair gives one
        value for the first side's plane, and one for the second's.
    C_band : float or pair of floats, default=None
        The penalty for a row of a plane's own side that lies outside its band; by default, `C`.
        With ``C="svmlight"``, it is a factor on the value that the rule gives.
    epsilon : float, default=0.1
        The half-width of that band, from 0 up to 1.
    plane_distance : {"functional", "geometric"}, default="functional"
        Whether to compare the planes' values as they are, or each divided by its ‖w‖.

    Attributes
    ----------
    dual_coef_ : sparse matrix of shape (2 * n_duels, n_SV)
        For each duel, the plane of its first side and then that of its second. Each plane is
        near 0 on its own side, and below -1 on the other.
    intercept_, n_iter_ : ndarray of shape (2 * n_duels,)
        The other attributes are those of `SVC`.

    Examples
    --------
    >>> crossed = [[-2, -2], [-1, -1], [1, 1], [2, 2], [-2, 2], [-1, 1], [1, -1], [2, -2]]
    >>> NPSVC().fit(crossed, list("aaaabbbb")).predict([[1.5, 1.5]])
    array(['a'], dtype='<U1')
    """

    _own_rules: ClassVar = {"C": [*RULES["C"], POSITIVE_PAIR]}

    def __init__(
        self,
        *,
        C: Penalty | str = 1.0,
        C_band: Penalty | None = None,
        epsilon: float = 0.1,
        plane_distance: str = "functional",
        kernel: str | CallableKernel = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-3,
        cache_size: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        random_state: Seed = None,
        strategy: str = "max_wins",
        pair_error: str = "cv",
        cv: CV = 5,
        vcf_threshold: float = 10,
        class_order: Sequence[Any] | None = None,
        tree_metric: str = "euclidean",
        membership: str | None = None,
        membership_radius: float | None = None,
        n_jobs: int | None = -1,
        max_time: float | None = None,
        warm_start: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def _learner(self, C: Penalty) -> Learner:
        C_band = C if self.C_band is None else self.C_band
        return Learner.of(npsvm, C, C_band, self.epsilon, self.plane_distance == "geometric")


@public
class ImportedSVC(SVC):
    """An `SVC` read from LIBSVM, whose files do not say how many features there are.

    It takes rows of any width. Its support vectors have one more column than they use, all 0,
    and whatever a row has beyond theirs is folded into that one, which keeps distances right.
    """

    _reads_any_width: ClassVar = True
    first_index = 1

    def _adopt(self, fitted: Parts) -> None:
        super()._adopt(fitted)
        self.first_index = fitted.first_index

    def _check_rows(self, X: ArrayLike) -> Matrix:
        if not self._fitted.has_spare_column:  # It has been fitted again since.
            return super()._check_rows(X)
        rows = canonical(sp.csr_array(check_array(X, accept_sparse="csr", dtype=np.float64)))
        width = self.n_features_in_
        length_beyond = np.sqrt(squared_norms(rows[:, width:]))[:, None]
        return sp.hstack([resized(rows, width), sp.csr_array(length_beyond)], format="csr")

    @property
    def support_vectors_(self) -> Matrix:
        """The support vectors."""
        return super().support_vectors_[:, : self.n_features_in_]

    @property
    def coef_(self) -> Matrix:
        """The normal of each plane, with a linear kernel."""
        return super().coef_[:, : self.n_features_in_]


# The classes that a model file may name, and that skl2onnx can convert.
KERNEL_CLASSIFIERS = (SVC, NPSVC, KernelLogistic, ImportedSVC)
