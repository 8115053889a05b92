"""A score that tuning cannot flatter: all of training is repeated inside outer folds."""

import logging

from duelsvm.evaluation.answers import Answers
from duelsvm.evaluation.reports import HeldOutRows
from duelsvm.formats.dataset import Dataset
from duelsvm.training.splits import ForwardFolds, index_splits
from duelsvm.workflow.fitting import fit_model
from duelsvm.workflow.listener import Listener
from duelsvm.workflow.request import Result
from duelsvm.workflow.rows import EncodedRows, encoded_rows
from duelsvm.workflow.tuning import Score, baseline_of

logger = logging.getLogger(__name__)


def nested_score(
    table: Dataset, rows: EncodedRows, result: Result, listener: Listener
) -> tuple[Score, list[HeldOutRows]]:
    """Score the pooled answers of the outer folds' models. Also give each with its rows."""
    request, metric, folds = result.request, result.metric, []
    cv = ForwardFolds(request.svm.cv) if table.is_timed else request.svm.cv
    if len(splits := index_splits(cv, request.svm.random_state, rows.y, rows.groups)) < 2:
        raise ValueError("There are too few rows or groups for outer folds. The model was saved.")
    for number, (train, test) in enumerate(splits, 1):
        logger.info(f"Training again without fold {number} of {len(splits)}...")
        own = encoded_rows(table.take(train), table.take(test), request.scale)
        inner = Result(request=request, metric=metric, column_uses={}, n_test_rows=0)
        fit_model(own, inner, Listener())
        assert own.test
        X, y, weights, groups = own.test
        folds.append(
            HeldOutRows.asked(
                inner.model, X, y, weights, None if table.is_timed else groups, own.test_places
            )
        )
    answers = Answers.joined([it.answers for it in folds])
    value = answers.rate(metric)
    return Score(value, baseline_of(metric, rows, splits), answers.interval(metric, value)), folds
