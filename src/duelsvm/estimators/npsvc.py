"""The nonparallel support vector classifier."""

from collections.abc import Callable
from typing import Any, ClassVar

from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.estimators.parameters import POSITIVE_PAIR, RULES
from duelsvm.learners import npsvm
from duelsvm.learners.planes import Learner
from duelsvm.pickling import public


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
        C: float | tuple[float, float] | str = 1.0,
        C_band: float | tuple[float, float] | None = None,
        epsilon: float = 0.1,
        plane_distance: str = "functional",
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
        C_band = C if self.C_band is None else self.C_band
        return Learner.of(npsvm, C, C_band, self.epsilon, self.plane_distance == "geometric")
