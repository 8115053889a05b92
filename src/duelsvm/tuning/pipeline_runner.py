"""Cross-validating a pipeline: its early steps once for each fold, and its classifier on that."""

import copy
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from duelsvm.core.arrays import Array
from duelsvm.native.side_by_side import Job
from duelsvm.steps.unwrapping import transform_by
from duelsvm.training.data.keys import ParameterKeys
from duelsvm.training.engine.budget import SharedDistances
from duelsvm.tuning.plain_runner import with_setting
from duelsvm.tuning.splits import Splits
from duelsvm.tuning.trials import Params, Runner, Study, Trial, by_kernel

MakeRunner = Callable[[Any, Study], Runner]
FOLDS_ALWAYS_KEPT = 10  # More are kept only while they fit in the cache's budget.


def _stack(first: Any, second: Any) -> Any:
    if sp.issparse(first) or sp.issparse(second):
        return sp.vstack([sp.csr_array(first), sp.csr_array(second)], format="csr")
    if hasattr(first, "iloc"):
        import pandas as pd

        return pd.concat([first, second])
    if hasattr(first, "vstack"):  # polars
        return first.vstack(second)
    return np.concatenate([first, second]) if hasattr(first, "shape") else [*first, *second]


class _Fold:
    """The early steps as fitted on one split, and that split's rows as they come out."""

    def __init__(self, pipeline: Pipeline, study: Study, split: int) -> None:
        start, (train, test) = time.perf_counter(), study.splits[split]
        self._name = pipeline.steps[-1][0]
        early = clone(pipeline).set_params(**{self._name: "passthrough"})
        training = study.rows.take(train)
        X, self._steps = early.fit_transform(training.X, training.y), early.steps[:-1]
        self.rows, self._outer, self._test = train, study, test
        # If the held-out rows cannot be transformed, the scorer meets that error and reports it.
        with suppress(Exception):
            X = _stack(X, transform_by(self._steps, study.rows.take(test).X))
            self.rows = np.concatenate([train, test])
        self._rows, self._n_training = study.rows.take(self.rows, X), len(train)
        self.n_bytes = 12 * X.nnz if sp.issparse(X) else 8 * int(np.prod(np.shape(X[:1]))) * len(X)
        self.runners: dict[Hashable, Runner] = {}
        self.seconds = time.perf_counter() - start

    def study(self) -> Study:
        """Give the search as the last step sees it: one split, with the training rows first."""
        outer, rows, steps, name = self._outer, self.rows, self._steps, self._name
        inner, test, n_training = self._rows, self._test, self._n_training

        def score_model(model: Any, chosen: Array) -> Any:
            is_held_out = len(chosen) and chosen[0] >= n_training
            if is_held_out and outer.scoring.are_named:
                return outer.scoring.of_model(inner, model, chosen)
            # A user's scorer expects the whole pipeline, and the rows as they were given.
            whole = Pipeline([*steps, (name, model)])
            return outer.score_model(whole, rows[chosen] if len(chosen) else test)

        places = np.arange(len(rows))
        return replace(
            outer,
            rows=inner,
            splits=Splits([(places[:n_training], places[n_training:])], len(rows)),
            budget=replace(outer.budget, distances=SharedDistances()),
            score_model=score_model,
        )


class _Folds:
    """The folds of the early steps' latest setting, which later trials may use again."""

    def __init__(self, pipeline: Pipeline, study: Study) -> None:
        self._pipeline, self._study = pipeline, study
        self._key: Hashable = None
        self._kept: dict[int, _Fold] = {}

    def of(self, key: Hashable, early: Params) -> Callable[[int], _Fold]:
        """Give what finds each split's fold. It still does once the next setting has begun."""
        if key != self._key:
            self._key, self._kept = key, {}
        return partial(self._get, self._kept, early)

    def _get(self, kept: dict[int, _Fold], early: Params, split: int) -> _Fold:
        if split in kept:
            return kept[split]
        fold = _Fold(with_setting(self._pipeline, early), self._study, split)
        n_bytes = 3 * len(kept) * fold.n_bytes
        if len(kept) < FOLDS_ALWAYS_KEPT or n_bytes < self._study.budget.cache_bytes:
            kept[split] = fold
        return fold


class PipelineRunner:
    """Runs a `Pipeline`, by giving each fold's transformed rows a runner of their own."""

    splits_share_work = False

    def __init__(self, pipeline: Pipeline, study: Study, make_runner: MakeRunner) -> None:
        self.study, self._make_runner = study, make_runner
        self._name, self._last = pipeline.steps[-1]
        self._prefix = f"{self._name}__"
        self._folds, self._keys = _Folds(pipeline, study), ParameterKeys()
        self._is_kept: Array | None = None

    def restricted(self, is_kept: Array) -> "PipelineRunner":
        """Give the same runner, whose last step sees only some of the rows."""
        runner = copy.copy(self)
        runner._is_kept = is_kept
        return runner

    def _early(self, setting: Params) -> tuple[Hashable, Params]:
        """Give a key for the early steps' part of a setting, and that part."""
        early = {k: v for k, v in setting.items() if k.partition("__")[0] != self._name}
        return tuple((name, self._keys.of(early[name])) for name in sorted(early)), early

    def _runner(self, setting: Params, fold: _Fold) -> Runner:
        key = self._keys.of(setting.get(self._name))
        if key not in fold.runners:
            study = fold.study()
            # Each fold may keep its own distances, and all of them must fit in one cache.
            if 4 * len(fold.rows) ** 2 * len(self.study.splits) > study.budget.cache_bytes:
                study.budget.distances = self.study.budget.distances
            fold.runners[key] = self._make_runner(clone(setting.get(self._name, self._last)), study)
        runner = fold.runners[key]
        return runner if self._is_kept is None else runner.restricted(self._is_kept[fold.rows])

    def origin(self) -> Params:
        """Give the C and gamma that the first fold's transformed rows suggest."""
        runner = self._runner({}, self._folds.of(*self._early({}))(0))
        return {self._prefix + name: value for name, value in runner.origin().items()}

    def _own(self, setting: Params) -> Params:
        prefix = self._prefix
        return {k.removeprefix(prefix): v for k, v in setting.items() if k.startswith(prefix)}

    def groups(self, trials: list[Trial]) -> list[list[Trial]]:
        """Group by the early steps' setting, then by the last step, and then by its kernel."""
        alike: dict[Hashable, dict[Hashable, list[Trial]]] = defaultdict(partial(defaultdict, list))
        for trial in trials:
            last = self._keys.of(trial.setting.get(self._name))
            alike[self._early(trial.setting)[0]][last].append(trial)
        return [group for each in alike.values() for it in each.values() for group in by_kernel(it)]

    def run(self, group: list[Trial], splits: Sequence[int]) -> Iterator[Job | None]:
        """Have each fold's own runner try the last step's parameters."""
        fold_of = self._folds.of(*self._early(group[0].setting))
        for split in splits:
            yield None
            runner = None
            with self.study.attempting(*group):
                runner = self._runner(group[0].setting, fold := fold_of(split))
            if runner is None:
                continue
            singles = [Trial(self._own(trial.setting)) for trial in group]
            for some in runner.groups(singles):
                yield from runner.run(some, [0])
            for trial, single in zip(group, singles, strict=True):
                trial.include(split, single)
                trial.fit_times[split] += fold.seconds / len(group)
            fold.seconds = 0.0
