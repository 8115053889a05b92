import pytest
from helpers import STRATEGIES
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from duelsvm import (
    NPSVC,
    SVC,
    AutoClassifier,
    CellClassifier,
    KernelLogistic,
    MulticlassClassifier,
    OpenSetClassifier,
    SVMSearchCV,
)

# The sample-weight checks compare two fits to 1e-7, which needs a tight tolerance.
TIGHT = 1e-12
LOGISTIC = LogisticRegression(solver="newton-cholesky", tol=TIGHT)
# With no refusals, an open-set model passes this too.
BROKEN_BY_REFUSALS = {
    "check_classifiers_train": "A refused row's label is not the argmax of its scores.",
}
NOT_AS_REPEATS = {  # scikit-learn's own SVC fails these two as well.
    f"check_sample_weight_equivalence_on_{kind}_data": "A warp's quantiles count each row once."
    for kind in ("dense", "sparse")
}


# One check caps max_iter, which stops a tight fit short.
@pytest.mark.filterwarnings("ignore:.*max_iter=1000,")
@parametrize_with_checks(
    [SVC(strategy=strategy, tol=TIGHT) for strategy in STRATEGIES]
    + [NPSVC(strategy=strategy, tol=TIGHT) for strategy in STRATEGIES]
    + [MulticlassClassifier(LOGISTIC, strategy=strategy, n_jobs=1) for strategy in STRATEGIES]
    + [
        SVC(probability=True, membership="density", tol=TIGHT),
        SVC(kernel="laplacian", tol=TIGHT),
        SVC(loss="squared_hinge", tol=TIGHT),
        KernelLogistic(tol=TIGHT),
        KernelLogistic(strategy="ovr", kernel="laplacian", tol=TIGHT),
        SVC(kernel="precomputed", tol=TIGHT),
        SVC(kernel="linear", C="svmlight", tol=TIGHT),
        CellClassifier(SVC(tol=TIGHT)),
        CellClassifier(NPSVC(tol=TIGHT), cell_size=60),
        OpenSetClassifier(SVC(tol=TIGHT), reject_rate=0),
        OpenSetClassifier(SVC(tol=TIGHT)),
        SVMSearchCV(SVC(tol=TIGHT), {"C": [1, 10]}, cv=2),
    ],
    expected_failed_checks=lambda model: (
        BROKEN_BY_REFUSALS if getattr(model, "reject_rate", 0) else {}
    ),
)
def test_scikit_learn_accepts_it(estimator, check):
    check(estimator)


@parametrize_with_checks([AutoClassifier()], expected_failed_checks=lambda _: NOT_AS_REPEATS)
def test_scikit_learn_accepts_the_automatic_model(estimator, check):
    check(estimator)
