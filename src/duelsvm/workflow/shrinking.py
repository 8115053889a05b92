"""Compressing a model of a table, and measuring what that did."""

import io
import logging
from typing import Any, NamedTuple

import numpy as np

from duelsvm.formats.model_file import write_model
from duelsvm.models.compress import compress
from duelsvm.search.metrics import Metric
from duelsvm.workflow.rows import EncodedRows

logger = logging.getLogger(__name__)

SCORED_ROWS = 20_000


class Size(NamedTuple):
    """A model's size and score."""

    vectors: int
    bytes: int
    score: float


def measure(pipeline: Any, rows: EncodedRows, metric: Metric) -> Size:
    """Measure a model's file, and score it on some rows."""
    model = pipeline[-1]
    write_model(pipeline, file := io.BytesIO())
    try:
        score = metric.rate(model, rows.X, rows.y, rows.weights)
    except ValueError:  # The summary's own score warns of it.
        score = np.nan
    return Size(len(model.support_), file.getbuffer().nbytes, score)


def some_of(rows: EncodedRows) -> EncodedRows:
    """Take enough rows to score on."""
    kept = np.random.default_rng(0).permutation(len(rows.y))[:SCORED_ROWS]
    return EncodedRows(
        rows.X[kept], rows.y[kept], None if rows.weights is None else rows.weights[kept], None
    )


def shrink(
    model: Any,
    rows: EncodedRows,
    n_vectors: int,
) -> Any:
    """Compress a model that was fitted on these rows."""
    if len(model.support_) > n_vectors:
        logger.info(f"Compressing {len(model.support_):,} vectors to {n_vectors:,}...")
    return compress(
        model, rows.X, rows.y, n_vectors, sample_weight=rows.weights, groups=rows.groups
    )
