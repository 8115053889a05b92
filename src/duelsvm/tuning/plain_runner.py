"""Cross-validating one fit at a time, for a model that can share no work."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from sklearn.base import clone
from sklearn.utils import get_tags

from duelsvm.core.arrays import Array
from duelsvm.steps.unwrapping import last_step
from duelsvm.tuning.trials import Params, Study, Trial


def with_setting(estimator: Any, setting: Params) -> Any:
    """Give an unfitted copy with these parameters. Steps among them are copied too."""
    return clone(estimator).set_params(**clone(setting, safe=False))


class PlainRunner:
    """Runs any classifier, as `GridSearchCV` would."""

    splits_share_work = False

    def __init__(self, estimator: Any, study: Study) -> None:
        if get_tags(estimator).input_tags.pairwise:
            raise ValueError(
                "SVMSearchCV takes a precomputed matrix for a bare SVC or NPSVC, not a Pipeline."
            )
        self.estimator, self.study = estimator, study

    def restricted(self, is_kept: Array) -> "PlainRunner":
        """Give the same runner on some of the rows."""
        splits = self.study.splits.restricted(is_kept)
        return PlainRunner(self.estimator, replace(self.study, splits=splits))

    def _fit(self, setting: Params, split: int) -> Any:
        train, _ = self.study.splits[split]
        return self.study.rows.take(train).fit(with_setting(self.estimator, setting))

    def origin(self) -> Params:
        """Give C=1, and the gamma that "scale" comes to in the first split."""
        prefix, _ = last_step(self.estimator)
        gamma = last_step(self._fit({f"{prefix}gamma": "scale"}, 0))[1].gamma_
        return {f"{prefix}C": 1.0} | ({f"{prefix}gamma": gamma} if gamma else {})

    def groups(self, trials: list[Trial]) -> list[list[Trial]]:
        """Take one at a time."""
        return [[trial] for trial in trials]

    def run(self, group: list[Trial], splits: Sequence[int]) -> Iterator[None]:
        """Fit and score."""
        for trial, split in product(group, splits):
            yield
            start, model = time.perf_counter(), None
            with self.study.attempting(trial):
                model = self._fit(trial.setting, split)
            if model is not None:
                trial.fit_times[split] = time.perf_counter() - start
                self.study.score(trial, split, model)
                trial.score_times[split] = time.perf_counter() - start - trial.fit_times[split]
