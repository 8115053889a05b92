"""Which runner cross-validates which estimator."""

from typing import Any

from sklearn.pipeline import Pipeline

from duelsvm.estimators.cells.classifier import CellClassifier
from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.estimators.protocol import settings_of
from duelsvm.steps.unwrapping import last_step
from duelsvm.tuning.cell_runner import CellRunner
from duelsvm.tuning.kernel_runner import KernelRunner
from duelsvm.tuning.pipeline_runner import PipelineRunner
from duelsvm.tuning.plain_runner import PlainRunner
from duelsvm.tuning.trials import Runner, Study


def svm_in(estimator: Any) -> KernelClassifier | None:
    """Find the classifier whose C and gamma a search would tune."""
    _, classifier = last_step(estimator)
    if isinstance(classifier, CellClassifier):
        settings_of(classifier)
        return classifier.estimator
    return classifier if isinstance(classifier, KernelClassifier) else None


def make_runner(estimator: Any, study: Study) -> Runner:
    """Choose the runner that shares the most work."""
    if isinstance(estimator, KernelClassifier):
        return KernelRunner(estimator, study)
    if isinstance(estimator, CellClassifier):
        return CellRunner(estimator, study)
    # A subclass may resample, and a precomputed matrix has columns for the training rows only.
    is_precomputed = getattr(svm_in(estimator), "kernel", None) == "precomputed"
    if type(estimator) is Pipeline and not is_precomputed:
        return PipelineRunner(estimator, study, make_runner)
    return PlainRunner(estimator, study)
