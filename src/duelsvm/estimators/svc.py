"""The support vector classifier."""

from collections.abc import Callable
from typing import Any

from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.learners import c_svm
from duelsvm.learners.planes import Learner
from duelsvm.pickling import public


@public
class SVC(KernelClassifier):
    """A C-support vector classifier that replaces ``sklearn.svm.SVC``.

    Parameters
    ----------
    C : float or "svmlight", default=1.0
        The penalty for a margin violation, or SVM-light's rule for choosing it for each duel.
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
    cache_size : float, default=200
        Megabytes of kernel values, for all threads together.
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
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        random_state: Any = None,
        strategy: str = "max_wins",
        pair_error: str = "cv",
        cv: Any = 5,
        vcf_threshold: float = 10,
        class_order: Any = None,
        tree_metric: str = "euclidean",
        membership: str | None = None,
        membership_radius: float | None = None,
        n_jobs: int | None = -1,
        max_time: float | None = None,
        warm_start: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def _learner(self, C: Any) -> Learner:
        return Learner.of(c_svm, C)
