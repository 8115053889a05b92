"""Conformal sets: the classes that are plausible for a row, at a chosen coverage.

A class *conforms* to a row by its probability, and the likeliest class conforms fully, so that no
set is empty. Rows that a model has not seen show how far true classes conform. A set that is to
miss a tenth of them takes every class that conforms at least as well as their lowest decile. This
is the rule of "Least Ambiguous Set-Valued Classifiers With Bounded Error Levels".
"""

from collections.abc import Sequence
from numbers import Real

import numpy as np

from duelsvm.core.arrays import Array

# The coverages whose quantiles a model keeps. Any other is rounded up to one of them.
COVERAGES = np.r_[0:990:5, 990:1001] / 1000
USUAL_COVERAGE = 0.9


def _conformities(probabilities: Array) -> Array:
    conformities = probabilities.copy()
    conformities[np.arange(len(probabilities)), probabilities.argmax(axis=1)] = 1
    return conformities


def conformity_quantiles(probabilities: Array, labels: Array, weights: Array) -> list[float]:
    """Give the least conformity that a set admits, for each of the `COVERAGES`.

    `probabilities` are out-of-fold ones, of shape (n_rows, n_classes), and `labels` class numbers.
    """
    of_true_class = _conformities(probabilities)[np.arange(len(labels)), labels]
    # The next row may conform worst of all. Counting it in keeps the promise on few rows too.
    values = np.append(of_true_class, 0.0)
    weights = np.append(weights, weights.mean())
    return list(np.quantile(values, 1 - COVERAGES, weights=weights, method="inverted_cdf").tolist())


def least_conformity(quantiles: Sequence[float] | None, coverage: float) -> float:
    """Look a coverage up among a model's quantiles, or say why it has none."""
    if not (isinstance(coverage, Real) and 0 < coverage < 1):
        raise ValueError(f"coverage must be a share between 0 and 1, not {coverage!r}.")
    if quantiles is None:
        raise ValueError(
            "This model has no out-of-fold probabilities to make sets from. They need an automatic "
            "model of version 0.4 or later that had the rows and the time to cross-validate, and "
            "has not since been compressed or given other classes."
        )
    return quantiles[COVERAGES.searchsorted(coverage - 1e-9)]


def plausible_classes(probabilities: Array, least: float) -> Array:
    """Mark each row's set, in an array of shape (n_rows, n_classes)."""
    return _conformities(probabilities) >= least
