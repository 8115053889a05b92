"""A training set: labelled, weighted rows, which remember what has been worked out about them.

A search plans many fits on one `Sample`, so the weights, folds, trees and gammas that they share
are computed once. They come with keys, by which the trainer knows equal arrays.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import joblib
import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular
from scipy.spatial.distance import pdist, squareform

from duelsvm.core.arrays import Array, Matrix, starts_of
from duelsvm.core.kernels.functions import DOT, Kernel, function_of
from duelsvm.core.kernels.layout import distances_from, norms_of, squared_distances, squared_norms
from duelsvm.core.sparse import compacted
from duelsvm.strategies.strategy import Duels, Family
from duelsvm.training.membership import memberships
from duelsvm.training.splits import Dealing, Fold, Seed, make_splits, order_by_class

Value = TypeVar("Value")


class Weighting(NamedTuple):
    """What turns a row's sample weight into its factor on C."""

    by_class: tuple[float, ...]
    membership: str | None
    radius: float | None


@dataclass(eq=False, repr=False)
class Sample:
    """A training set. A row of weight 0 is as good as absent, so a search's fold is one too.

    `labels` are indices into `classes`. The `key` tells it apart from the other weightings of the
    same rows. If a callable kernel made `X`, `given_rows` is what it made it of.
    """

    X: Matrix
    labels: Array
    classes: Array
    weights: Array
    key: tuple[Hashable, ...] = ()
    groups: Array | None = None
    feature_names: Array | None = None
    given_rows: Any = None

    def __post_init__(self) -> None:
        self.n_classes = len(self.classes)
        self._parameter_keys = ParameterKeys()
        self._known: dict[Hashable, Any] = {}

    def remember(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Compute something only the first time that its key is asked for."""
        if key not in self._known:
            self._known[key] = compute()
        value: Value = self._known[key]
        return value

    def reweighted(self, factors: Array, name: Hashable) -> "Sample":
        """Give the same rows with their weights multiplied. Other factors need another name."""
        return replace(self, weights=self.weights * factors, key=(*self.key, name))

    def by_class(self, weights: Array) -> Array:
        """Add up some weights of the rows for each class."""
        return np.bincount(self.labels, weights, self.n_classes)

    def active_rows(self, weights: Array) -> tuple[Array, Array]:
        """List the rows that have any weight, class by class, and where each class starts."""
        (rows,) = weights.nonzero()
        labels = self.labels[rows]
        sizes = np.bincount(labels, minlength=self.n_classes)
        return rows[order_by_class(labels)], starts_of(sizes)

    # What a plan asks for.

    def penalty_weights(self, weighting: Weighting, n_jobs: int | None) -> tuple[Array, Array]:
        """Give each row's factor on C, and how many rows it counts as."""

        def weigh() -> tuple[Array, Array]:
            weights = self.weights * np.array(weighting.by_class)[self.labels]
            counts = self.weights * (weights > 0)
            if weighting.membership:
                weights *= memberships(self.X, self.labels, counts, weighting.radius, n_jobs)
            return weights, counts

        return self.remember(weighting, weigh)

    def folds(
        self, weighting: Weighting, cv: Any, random_state: Seed, n_jobs: int | None
    ) -> tuple[tuple[Fold, ...], Hashable]:
        """Split the rows that have weight; give the folds and their key."""
        key_of = self._parameter_keys.of
        key = (self.key, weighting, key_of(cv), key_of(random_state))

        def split() -> tuple[Fold, ...]:
            _, counts = self.penalty_weights(weighting, n_jobs)
            splits = make_splits(
                cv,
                self.labels,
                self.groups,
                random_state=random_state,
                dealing=Dealing.BY_CLASS,
                X=self.X,
                among=np.flatnonzero(counts),
            )
            folds = []
            for number, (train, test) in enumerate(splits):
                # Weigh each fold anew, so that its memberships see only its training rows.
                training = self.reweighted(np.bincount(train, minlength=len(counts)), (key, number))
                weights, _ = training.penalty_weights(weighting, n_jobs)
                folds.append(Fold(weights, counts * np.bincount(test, minlength=len(counts))))
            return tuple(folds)

        return self.remember(key, split), key

    def duels(self, family: Family, entrants: Array, metric: str) -> tuple[Duels, Array, Hashable]:
        """List a family's duels; also give the tree behind them, if any, and their key."""
        grow_tree = family.grow_tree
        if grow_tree is None:
            no_tree = np.empty((0, 2), np.int64)
            return family.duels(self.n_classes, no_tree), no_tree, family.name
        key = (family.name, self.key, metric, entrants.tobytes())

        def grow() -> tuple[Duels, Array, Hashable]:
            distances = centre_distances(self.X, self.labels, self.weights, self.n_classes, metric)
            children = grow_tree(distances, entrants)
            return family.duels(self.n_classes, children), children, key

        return self.remember(key, grow)

    def svmlight_c(self, kernel: Kernel, duels: Duels) -> Array:
        """Give SVM-light's C for each duel: 1 / (its rows' mean ‖φ(x) - φ(0)‖)²."""
        function = function_of(kernel)
        of_rows = function.values(kernel, norms_of(self.X, function.relation))
        of_zero = function.values(kernel, np.zeros(1))
        # ‖φ(x) - φ(0)‖² is K(x, x) - 2·K(x, 0) + K(0, 0), of which two terms are equal.
        squares = of_rows - of_zero if function.relation == DOT else 2 * of_zero - 2 * of_rows
        lengths = duels.add_up(self.by_class(self.weights * np.sqrt(np.maximum(squares, 0))))
        totals = duels.add_up(self.by_class(self.weights))
        return np.divide(totals, lengths, out=np.ones(duels.size), where=lengths > 0) ** 2

    # The gammas that the rows' spread suggests, with weights as repetitions. No product here is
    # BLAS's, whose threads would go on spinning beside the solvers.

    def scale_gamma(self) -> float:
        """Give 1 / (features · variance of all values)."""
        return self.remember("gamma", lambda: gamma_of_moments(*self.moments(), self.X.shape[1]))

    def moments(self) -> tuple[float, float]:
        """Give the mean of all values, and the features times their variance."""
        X = self.X
        shares = self.weights / self.weights.sum()
        row_sums = np.ravel(X.sum(axis=1)) if sp.issparse(X) else np.einsum("ij->i", X)
        mean = (shares * row_sums).sum() / X.shape[1]
        with np.errstate(over="ignore"):
            if sp.issparse(X):
                n_zeros = X.shape[1] - np.diff(X.indptr)
                deviations = sp.csr_array((X.data - mean, X.indices, X.indptr), X.shape)
                squares = squared_norms(deviations) + n_zeros * mean**2
            else:
                squares = squared_distances(X, np.full(X.shape[1], mean))
            return mean, (shares * squares).sum()

    def spread_gamma(self, relation: int) -> float:
        """Give 1 / the rows' mean distance from their centre, which no offset changes."""

        def measure() -> float:
            narrow = Sample(compacted(self.X), self.labels, self.classes, self.weights)
            centre = narrow.centre()
            return gamma_of_spread(narrow.spread_from(centre, relation), centre, relation)

        return self.remember(("spread", relation), measure)

    def centre(self) -> Array:
        """Give the rows' mean."""
        X = self.X
        shares = self.weights / self.weights.sum()
        return np.asarray(shares @ X if sp.issparse(X) else np.einsum("i,ij->j", shares, X))

    def spread_from(self, centre: Array, relation: int) -> float:
        """Give the rows' mean distance from a point."""
        return float(np.average(distances_from(self.X, centre, relation), weights=self.weights))


def gamma_of_moments(mean: float, spread: float, n_features: int) -> float:
    """Give the "scale" gamma, from what `Sample.moments` gives."""
    if not np.isfinite(spread):
        raise ValueError("X has values so large that their variance overflows. Scale it.")
    is_constant = spread <= n_features * (1e-14 * mean) ** 2
    return 1.0 if is_constant else float(1 / spread)


def gamma_of_spread(spread: float, centre: Array, relation: int) -> float:
    """Invert the rows' mean distance from their centre, unless it is only rounding."""
    rounding = norms_of(1e-12 * centre[None], relation)[0]
    return float(1 / spread) if rounding < spread < np.inf else 1.0


def entrants_among(totals: Array) -> Array:
    """List the classes whose total weight is not 0, of which there must be two at least."""
    (entrants,) = totals.nonzero()
    if len(entrants) < 2:
        raise ValueError(
            f"Training needs rows of at least two classes; got {len(entrants)} class "
            "with any weight."
        )
    return entrants


def weigh_classes(
    class_weight: Mapping[Any, float] | str | None, classes: Array, sizes: Array
) -> Array:
    """Give each class's factor on C. As in scikit-learn's SVC, "balanced" counts rows."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):
        mean_size = sizes.sum() / np.count_nonzero(sizes)
        return np.asarray(mean_size / np.where(sizes > 0, sizes, mean_size))
    # Not scikit-learn's function, which cannot find the class "0" under the key "0".
    by_label = {str(key): weight for key, weight in class_weight.items()}
    by_label.update(class_weight)
    labels = classes.tolist()
    unweighted = [label for label in labels if label not in by_label]
    has_unknown_keys = len(class_weight) > len(labels) - len(unweighted)
    if unweighted and has_unknown_keys:
        raise ValueError(f"The classes, {unweighted}, are not in class_weight")
    weights = np.array([by_label.get(label, 1) for label in labels], np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative; got {class_weight}.")
    return weights


class ParameterKeys:
    """Gives equal keys to equal parameters that may be any object, as `cv` and `random_state` may.

    An object is digested only when it is first seen, since drawing from a generator changes it.
    """

    def __init__(self) -> None:
        self._seen: list[tuple[object, Hashable]] = []

    def of(self, value: object) -> Hashable:
        """Give a value's key."""
        if value is None:
            return None
        if isinstance(value, Integral):
            return int(value)
        for seen, key in self._seen:
            if seen is value:
                return key
        try:
            key = joblib.hash(value)
        except Exception:  # What cannot be pickled is equal only to itself.
            key = ("unpicklable", len(self._seen))
        self._seen.append((value, key))
        return key


# Distances between the classes' centres, from which a tree of duels grows.

TREE_METRICS = ("euclidean", "seuclidean", "mahalanobis", "manhattan")
SHRINKAGE = 0.1  # of the pooled covariance towards its diagonal, so that it can be inverted
MAX_MAHALANOBIS_FEATURES = 5000


def centre_distances(
    X: Matrix, labels: Array, weights: Array, n_classes: int, metric: str
) -> Array:
    """Give the (classes, classes) distances between weighted means."""
    X = compacted(X) if sp.issparse(X) else X - X[0]  # so that no offset swamps the variances
    if metric == "mahalanobis" and X.shape[1] > MAX_MAHALANOBIS_FEATURES:
        raise ValueError(
            f"tree_metric='mahalanobis' takes at most {MAX_MAHALANOBIS_FEATURES:,} features, "
            f"not {X.shape[1]:,}. Use 'seuclidean'."
        )
    totals = np.bincount(labels, weights, n_classes)
    shares = weights / np.where(totals > 0, totals, 1)[labels]
    averaging = sp.csr_array((shares, (labels, np.arange(len(labels)))), (n_classes, len(labels)))
    centres = _dense(averaging @ X)

    # These two metrics are Euclidean, once the scatter within the classes is divided out.
    if metric in ("seuclidean", "mahalanobis"):
        overall = weights @ (X.multiply(X) if sp.issparse(X) else X * X)
        # A feature that is constant within classes separates them best, but not infinitely so.
        within = np.maximum(overall - totals @ centres**2, 1e-12 * overall)
        spread = np.sqrt(np.where(within > 0, within, 1))
        if metric == "mahalanobis":
            scatter = _dense(X.T @ (sp.diags_array(weights) @ X)) - (centres.T * totals) @ centres
            correlation = (1 - SHRINKAGE) * scatter / np.outer(spread, spread)
            np.fill_diagonal(correlation, 1)
            root = np.linalg.cholesky(correlation)
            centres = solve_triangular(root, (centres / spread).T, lower=True).T
        else:
            centres = centres / spread
    distances = pdist(centres, "cityblock" if metric == "manhattan" else "euclidean")
    return np.asarray(squareform(distances))


def _dense(X: Matrix) -> Array:
    return np.asarray(X.toarray() if sp.issparse(X) else X)
