"""Cross-validating many methods on many data sets, on the same folds."""

import json
import pickle
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import joblib
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import compacted
from duelsvm.evaluation.shared_fits import Procedure, SplitData, fit_all, record_of, split_all
from duelsvm.evaluation.significance import SHARES, Measurements
from duelsvm.formats.dataset import Dataset
from duelsvm.formats.output import PathLike, replacing
from duelsvm.models.classifier import DuelClassifier
from duelsvm.models.validation import check_parameters
from duelsvm.search.auto import AutoClassifier
from duelsvm.search.metrics import Metric, Scoring, needs_probabilities
from duelsvm.search.rows import Rows, take_rows
from duelsvm.table.columns import marked_words, with_types
from duelsvm.table.intake import expecting_unfamiliar_rows
from duelsvm.table.pipeline import last_step, unwrap
from duelsvm.table.scalers import SCALES
from duelsvm.table.values import as_frame
from duelsvm.training.progress import progress_bar

# Other kinds of classifier, from scikit-learn, to compare with on one's own data.


MAX_DENSE_COLUMNS = 2000


class Boosting(HistGradientBoostingClassifier):  # type: ignore[misc]
    """Boosted trees, which take the commonest columns of a sparse matrix, made dense."""

    def _dense(self, X: Matrix) -> Array:
        return np.asarray(compacted(X, self.kept_).toarray() if sp.issparse(X) else X)

    def fit(self, X: Matrix, y: Any, sample_weight: Any = None) -> Self:
        """Fit the trees."""
        used, counts = np.unique(X.indices if sp.issparse(X) else [], return_counts=True)
        self.kept_ = np.sort(used[np.argsort(-counts, kind="stable")[:MAX_DENSE_COLUMNS]])
        super().fit(self._dense(X), y, sample_weight)
        return self

    def predict(self, X: Matrix) -> Any:
        """Classify rows."""
        return super().predict(self._dense(X))

    def predict_proba(self, X: Matrix) -> Any:
        """Give the classes' probabilities."""
        return super().predict_proba(self._dense(X))

    def decision_function(self, X: Matrix) -> Any:
        """Give the classes' scores."""
        return super().decision_function(self._dense(X))


def peer_named(name: str, class_weight: Any, n_jobs: int | None) -> Any:
    """Give a peer with its defaults, but for what keeps it from failing or wavering."""
    shared = {"class_weight": class_weight, "random_state": 0}
    return {
        # Early stopping refuses a class of one row, and without L2 a rare class diverges.
        "boosting": Boosting(early_stopping=False, l2_regularization=1.0, **shared),
        "forest": RandomForestClassifier(300, n_jobs=n_jobs or -1, **shared),
        "logistic": LogisticRegression(max_iter=2000, **shared),
    }[name]


# The outcome of a comparison, and what can be concluded from it.


class Comparison(Measurements):
    """What `compare` measured.

    Attributes
    ----------
    folds : DataFrame
        A row for each data set, method and fold. Times are in seconds, and methods that share
        duels each show the time of the shared fit. `duels` is the mean played for a row.
    metric : str
        The column of `folds` that `scores`, the verdict and the report go by.
    record : tuple of (str, str)
        What it takes to repeat the run: data, methods, metric, folds, seed, grid and versions.
    """

    def report(self, path: PathLike) -> None:
        """Write the verdict, tables and figures as one self-contained HTML file."""
        from duelsvm.evaluation.reports import render_report

        render_report(self, path)


ROWS_FOR_DUEL_COUNTS = 1000


def _procedure_for(procedure: Procedure, rows: Rows) -> Procedure:
    """Tell a scorer of one class, such as f1, which class that is."""
    if not isinstance(procedure.scoring, str):
        return procedure
    return procedure._replace(scoring=Metric.named(procedure.scoring, rows.y).scorer)


def _count_duels(model: Any, rows: Rows) -> float:
    whole, n_rows = unwrap(model, fitted=False), len(rows.labels)
    if not isinstance(svm := whole.classifier, DuelClassifier):
        return np.nan
    X = take_rows(rows.X, np.arange(0, n_rows, max(1, n_rows // ROWS_FOR_DUEL_COUNTS)))
    predictor: Any = svm._predictor
    return float(predictor.count_duels(svm._check_rows(whole.transform(X))).mean())


def _measure(model: Any, rows: Rows, procedure: Procedure) -> dict[str, float]:
    every, (_, last) = np.arange(len(rows.labels)), last_step(model)
    model.predict(take_rows(rows.X, every[:1]))  # so that none is charged for laying its model out
    start = time.perf_counter()
    is_right = model.predict(rows.X) == rows.y
    seconds = time.perf_counter() - start
    weights = np.ones(len(every)) if rows.weights is None else rows.weights
    totals, hits = np.bincount(rows.labels, weights), np.bincount(rows.labels, weights * is_right)
    if not totals.any():
        raise ValueError("The rows that one fold holds out all have weight 0, so it has no score.")
    measured = {
        "accuracy": float(hits.sum() / totals.sum()),
        "balanced_accuracy": float((hits[totals > 0] / totals[totals > 0]).mean()),
        "predict_time": seconds,
        "duels": _count_duels(model, rows),
        "support_vectors": float(len(last.support_)) if hasattr(last, "support_") else np.nan,
    }
    if (metric := procedure.metric) not in SHARES:
        scoring = Scoring(model, procedure.scoring, "raise")
        measured[metric] = float(scoring.of_model(rows, model, every))
        if not np.isfinite(measured[metric]):
            raise ValueError(f"One fold has no {metric}. Do its held-out rows lack a class?")
    return measured


def _prepares_its_own_data(method: Any) -> bool:
    """Tell whether a method is automatic or a pipeline, or a search or the like around one."""
    inner = getattr(method, "estimator", None)
    return isinstance(method, Pipeline | AutoClassifier) or (
        inner is not None and _prepares_its_own_data(inner)
    )


def _encodable(rows: Rows) -> Rows:
    X = rows.X
    X = sp.csr_array(X) if sp.issparse(X) else with_types(as_frame(X).rename(columns=str))
    return replace(rows, X=X)


def _encoded(train: Rows, test: Rows, scale: str, words: tuple[str, ...]) -> tuple[Rows, Rows]:
    encoder = Dataset(
        train.X,
        train.y,
        has_header=True,
        file_columns=list(getattr(train.X, "columns", [])),
        words=words,
    ).fit_encoder(scale)
    return replace(train, X=encoder.transform(train.X)), replace(test, X=encoder.transform(test.X))


def _cross_validate(
    methods: Mapping[str, Any], data: SplitData, procedure: Procedure, report: Callable[[int], None]
) -> list[dict[str, Any]]:
    pipelines = {name: it for name, it in methods.items() if _prepares_its_own_data(it)}
    bare = {name: it for name, it in methods.items() if name not in pipelines}
    encodable = _encodable(data.rows) if bare else data.rows
    results = []
    for fold, sides in enumerate(data.splits):
        measured = {}
        for some, rows in ((pipelines, data.rows), (bare, encodable)):
            if not some:
                continue
            train, test = map(rows.take, sides)
            if some is bare:
                train, test = _encoded(train, test, procedure.scale, marked_words(data.rows.X))
            for name, model, seconds in fit_all(some, train, data.is_timed, procedure):
                measured[name] = {"fit_time": seconds, **_measure(model, test, procedure)}
        results += [{"method": name, "fold": fold, **measured[name]} for name in methods]
        report(1)
    return results


def _check_scoring(scoring: Any, methods: Mapping[str, Any]) -> None:
    if not (isinstance(scoring, str) or callable(scoring)):
        raise TypeError(f"scoring must be one scorer, or its name, not {scoring!r}.")
    get_scorer(scoring)
    for name, method in methods.items():
        if needs_probabilities(scoring) and not hasattr(method, "predict_proba"):
            raise ValueError(
                f"{scoring} needs probabilities, and method {name!r} gives none. "
                "An SVM needs probability=True."
            )


def _check_grid(tune: Any, methods: Mapping[str, Any]) -> None:
    """Refuse a step's parameter that no method has, since each leaves out those that it lacks."""
    for grid in tune if isinstance(tune, list | tuple) else [tune]:
        for name in grid if isinstance(grid, Mapping) else ():
            if "__" in name and not any(name in it.get_params() for it in methods.values()):
                raise ValueError(f"tune names {name!r}, which is a parameter of no method.")


def _check_entries(methods: Any, datasets: Any) -> None:
    if not isinstance(methods, Mapping) or not isinstance(datasets, Mapping):
        raise TypeError("compare takes two dicts, as in compare({'svc': SVC()}, {'mine': (X, y)}).")
    if not methods or not datasets:
        raise ValueError("compare needs at least one method and one data set.")
    for name, method in methods.items():
        if hasattr(method, "__sklearn_tags__") and get_tags(method).input_tags.pairwise:
            raise ValueError(f"Method {name!r} needs a precomputed matrix; compare gives features.")


def _checkpoint_file(folder: PathLike, *work: Any) -> Path:
    try:
        key = joblib.hash(work)
    except pickle.PicklingError as error:
        raise TypeError("A checkpoint needs methods that can be pickled: no lambda.") from error
    Path(folder).mkdir(parents=True, exist_ok=True)
    return Path(folder, f"{key}.json")


def compare(
    methods: Mapping[str, Any],
    datasets: Mapping[str, tuple[Any, Any]],
    *,
    cv: Any = 5,
    tune: Any = False,
    random_state: Any = None,
    verbose: int = 0,
    scale: str = "minmax",
    checkpoint: PathLike | None = None,
    scoring: Any = "accuracy",
    groups: Any = None,
    times: Any = None,
    sample_weight: Any = None,
) -> Comparison:
    """Cross-validate methods on the same folds. Those that share duels train them once.

    Parameters
    ----------
    methods : dict
        Names and classifiers: this package's, or any of scikit-learn's kind.
    datasets : dict
        Names and ``(X, y)`` pairs. A frame may have text columns and empty cells; the methods
        get it encoded, as an array. But a `Pipeline` or an `AutoClassifier` gets `X` as it is.
    cv : int or splitter, default=5
        A count gives stratified folds, shuffled by `random_state`.
    tune : bool, or a `param_grid`, default=False
        Tune each `SVC` and `NPSVC`, bare or at the end of a pipeline, with `SVMSearchCV` inside
        each training fold. Methods that share duels take the setting chosen for the first of them.
    random_state : int, default=None
        None is a fixed seed.
    verbose : int, default=0
        Show a progress bar.
    scale : {"minmax", "standard", "none"}, default="minmax"
        Fitted inside each fold, for all methods but pipelines.
    checkpoint : path, default=None
        A folder that keeps each finished data set's results. The same call resumes from it.
    scoring : str or callable, default="accuracy"
        A scorer of scikit-learn, for the tuning, the verdict and the report.
    groups, times, sample_weight : dict or array-like, default=None
        A value for each row, under its data set's name; one data set needs no dict. Every split,
        inner ones too, keeps a group on one side, or validates on later times. Weights count in
        training and in the scores.

    Returns
    -------
    Comparison
        Its `folds`, `summary` and `scores` are DataFrames.
    """
    check_parameters("compare", {"cv": cv, "random_state": random_state})
    _check_entries(methods, datasets)
    if scale not in SCALES:
        raise ValueError(f"scale must be one of {tuple(SCALES)}, not {scale!r}.")
    scoring = "accuracy" if scoring is None else scoring
    metric = scoring if isinstance(scoring, str) else "score"
    procedure = Procedure(metric, scoring, tune, scale)
    _check_scoring(scoring, methods)
    _check_grid(tune, methods)
    prepared = split_all(
        datasets, cv, random_state, groups=groups, times=times, sample_weight=sample_weight
    )
    procedures = {name: _procedure_for(procedure, data.rows) for name, data in prepared.items()}
    record = record_of(methods, prepared, procedure, cv, random_state)

    frames = []
    total = sum(len(data.splits) for data in prepared.values())
    with progress_bar(bool(verbose), total, "Comparing", "fold") as bar:
        for name, data in prepared.items():
            saved = None
            if checkpoint is not None:
                saved = _checkpoint_file(checkpoint, [*methods.items()], data, procedure)
            if saved and saved.exists():
                rows = json.loads(saved.read_text("utf-8"))
                bar.update(len(data.splits))
            else:
                with expecting_unfamiliar_rows():
                    rows = _cross_validate(methods, data, procedures[name], bar.update)
                if saved:
                    with replacing(saved, text=True) as file:
                        json.dump(rows, file)
            frames.append(pd.DataFrame(rows).assign(dataset=name))
    columns = dict.fromkeys([*Comparison.COLUMNS[:5], metric, *Comparison.COLUMNS[5:]])
    return Comparison(pd.concat(frames, ignore_index=True)[list(columns)], metric, record)
