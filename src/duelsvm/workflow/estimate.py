"""Telling the user, before it starts, that an exact fit will be long."""

import logging
import time
import warnings
from typing import Any

import numpy as np
from sklearn.base import clone

from duelsvm.workflow.rows import EncodedRows

logger = logging.getLogger(__name__)

LONG_SECONDS = 180
FIRST_ROWS = 4000
PROBE_SECONDS = 1.0  # A trial fit that takes this long is the last.
SETTINGS_TRIED = 8  # on all the rows, in a usual search


def _time_fit(classifier: Any, rows: EncodedRows, size: int) -> float:
    chosen = np.random.default_rng(0).choice(len(rows.y), size, replace=False)
    chosen[0] = np.argmax(rows.y != rows.y[chosen[1]])  # so that there are two classes
    model = clone(classifier).set_params(cv=5, max_time=10 * PROBE_SECONDS)
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model.fit(rows.X[chosen], rows.y[chosen])
    return time.perf_counter() - start


def _in_words(seconds: float) -> str:
    unit, length = next(
        it
        for it in [("days", 86_400), ("hours", 3600), ("minutes", 60), ("seconds", 0)]
        if seconds >= 2 * it[1]
    )
    return f"{float(f'{seconds / (length or 1):.2g}'):,.0f} {unit}"


def warn_if_long(
    classifier: Any,
    rows: EncodedRows,
    n_settings: int,
    n_folds: int,
) -> None:
    """Time fits of ever larger samples, and extend their curve to all rows and settings."""
    n_rows, size = len(rows.y), FIRST_ROWS
    n_fits = 1 + n_settings * (n_folds - 1) ** 2 / n_folds
    if n_rows < 8 * size or 2 * (classifier.max_time or np.inf) < LONG_SECONDS:
        return
    times = [_time_fit(classifier, rows, size)]
    while len(times) < 2 or (times[-1] < PROBE_SECONDS and 8 * size <= n_rows):
        if n_fits * times[-1] * (n_rows / size) ** 2 < LONG_SECONDS / 2:
            return
        size *= 2
        times.append(_time_fit(classifier, rows, size))
    power = np.clip(np.log2(times[-1] / times[-2]), 1.7, 2.1)
    one_fit = times[-1] * (n_rows / size) ** power
    if n_fits * one_fit > LONG_SECONDS:
        in_all = f", and {_in_words(n_fits * one_fit)} with the cross-validation" * (n_fits > 1)
        logger.info(
            f"An exact fit of {n_rows:,} rows will take roughly {_in_words(one_fit)}{in_all}. "
            "With --cell-size auto it is far quicker, for a little accuracy."
        )
