"""The automatic search on a table's rows, beside a baseline."""

import logging
from typing import Any

import numpy as np

from duelsvm.search.auto import ON_CELLS
from duelsvm.search.metrics import Metric
from duelsvm.search.rows import Rows
from duelsvm.search.stages import AutoSearch, Choice
from duelsvm.training.splits import index_splits
from duelsvm.workflow.listener import Listener
from duelsvm.workflow.rows import TrainingRows
from duelsvm.workflow.tuning import Score, Tuning, baseline_of

logger = logging.getLogger(__name__)


def choose_model(
    model: Any, rows: TrainingRows, cv: Any, metric: Metric, listener: Listener, may_use_cells: bool
) -> tuple[Choice, Tuning | None]:
    """Learn the warp, and choose the SVM's kernel, C and gamma."""
    here, svm = rows.here, model._svm
    if splits := index_splits(svm.cv, svm.random_state, here.y, here.groups):
        baseline_of(metric, here, splits)  # refuses now what the scorer cannot rate
    if not listener.shows_progress:
        logger.info("Learning which columns matter, and tuning...")
    search = AutoSearch(model, metric.scorer, svm.max_time, Rows.checked(*here), rows.encoder)
    choice = search.run(cv, listener.shows_progress, may_use_cells)
    if choice.went_on_cells:
        logger.info(ON_CELLS.format(len(here.y)))
    if not choice.splits:
        logger.info("There were too few rows, or no time, to cross-validate; using the defaults.")
        return choice, None
    n_rows = len(np.unique(np.concatenate([side for split in choice.splits for side in split])))
    baseline, n_scored = (
        baseline_of(metric, here, choice.splits),
        sum(len(it[1]) for it in choice.splits),
    )
    score = Score.best_of(metric, choice.scores, baseline, choice.n_tried, n_scored)
    return choice, Tuning(choice.params, score, choice.n_tried, len(choice.splits), n_rows)
