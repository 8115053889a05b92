"""Which runner cross-validates which estimator."""

from typing import Any

from sklearn.pipeline import Pipeline

from duelsvm.estimators.cells.classifier import CellClassifier
from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.estimators.search.cell_runner import CellRunner
from duelsvm.estimators.search.kernel_runner import KernelRunner
from duelsvm.estimators.search.pipeline_runner import PipelineRunner
from duelsvm.estimators.search.plain_runner import PlainRunner
from duelsvm.estimators.search.rows import last_step
from duelsvm.estimators.search.trials import Runner, Study


def svm_in(estimator: Any) -> KernelClassifier | None:
    """Find the classifier whose C and gamma a search would tune."""
    _, classifier = last_step(estimator)
    if isinstance(classifier, CellClassifier):
        classifier._check_combination()
        return classifier.estimator
    return classifier if isinstance(classifier, KernelClassifier) else None


def make_runner(estimator: Any, study: Study) -> Runner:
    """Choose the runner that shares the most work. It may change the estimator."""
    if isinstance(estimator, KernelClassifier):
        return KernelRunner(estimator, study)
    if isinstance(estimator, CellClassifier):
        return CellRunner(estimator, study)
    # A subclass may resample, and a precomputed matrix has columns for the training rows only.
    is_precomputed = getattr(svm_in(estimator), "kernel", None) == "precomputed"
    if type(estimator) is Pipeline and not is_precomputed:
        return PipelineRunner(estimator, study, make_runner)
    return PlainRunner(estimator, study)
