"""Cross-validating one fit at a time, for a model that can share no work."""

import time
from dataclasses import replace
from typing import Any

from sklearn.base import clone
from sklearn.utils import get_tags

from duelsvm.core.arrays import Array
from duelsvm.estimators.search.rows import last_step
from duelsvm.estimators.search.trials import Params, Report, Study, Trial


def with_setting(estimator: Any, setting: Params) -> Any:
    """Give an unfitted copy with these parameters. Steps among them are copied too."""
    return clone(estimator).set_params(**clone(setting, safe=False))


class PlainRunner:
    """Runs any classifier, as `GridSearchCV` would."""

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

    def run(self, settings: list[Params], report: Report) -> list[Trial]:
        """Give the trials that were finished in time, in order."""
        finished: list[Trial] = []
        for trial in map(Trial, settings):
            for split in range(len(self.study.splits)):
                if self.study.budget.time_left <= 0:
                    return finished
                start = time.perf_counter()
                try:
                    model = self._fit(trial.setting, split)
                except Exception as error:
                    self.study.fail(trial, error)
                    continue
                trial.fit_times[split] = time.perf_counter() - start
                self.study.score(trial, split, model)
                trial.score_times[split] = time.perf_counter() - start - trial.fit_times[split]
            finished.append(trial)
            report([trial])
        return finished
