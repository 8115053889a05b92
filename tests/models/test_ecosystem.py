"""Habits of scikit-learn and its neighbours that users' programs rely on."""

import numpy as np
import pytest
import sklearn
from helpers import blobs, loans
from matplotlib.text import Text
from sklearn import svm
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from duelsvm import SVC, SVMSearchCV, plots


def test_a_callable_kernel_is_given_all_the_training_rows():
    texts, y = ["up up", "up", "down", "down down", "up down up", "up up up up"], [0, 0, 1, 1, 0, 0]
    counts = CountVectorizer().fit(texts).transform

    def kernel(rows, training_rows):
        assert list(training_rows) == texts
        return (counts(rows) @ counts(texts).T).toarray()

    ours, theirs = (it(kernel=kernel).fit(texts, y) for it in (SVC, svm.SVC))
    assert len(ours.support_) < len(texts)
    np.testing.assert_allclose(
        ours.decision_function(texts), theirs.decision_function(texts), atol=2e-3
    )


@pytest.mark.parametrize("model", [SVC(), SVMSearchCV(SVC(), {"C": [1, 2]})])
def test_a_text_column_is_named(model):
    frame, y = loans()
    with pytest.raises(ValueError, match=r"'job'.*TableEncoder"):
        model.fit(frame.dropna(), np.asarray(y)[frame.notna().all(axis=1)])


def test_a_resampling_pipeline_with_groups():
    imblearn, (X, y) = pytest.importorskip("imblearn"), blobs(160, 4, spread=3)[:2]
    data, scores = {"X": X, "y": y == 0, "groups": np.arange(160) // 8}, []
    for search, classifier in (SVMSearchCV, SVC), (GridSearchCV, svm.SVC):
        steps = imblearn.over_sampling.SMOTE(random_state=0), classifier()
        model = search(
            imblearn.pipeline.make_pipeline(*steps), {"svc__C": [1, 9]}, cv=GroupKFold(3)
        )
        scores.append(model.fit(**data).cv_results_["mean_test_score"])
    np.testing.assert_allclose(*scores)


def test_a_search_inside_grouped_folds_under_routing():
    (X, y), groups, scores = blobs(160, 3, spread=3)[:2], np.arange(160) // 8, []
    with sklearn.config_context(enable_metadata_routing=True):
        for search, classifier in (SVMSearchCV, SVC), (GridSearchCV, svm.SVC):
            model = search(classifier(break_ties=False), {"C": [0.1, 9]}, cv=GroupKFold(3))
            outer = cross_validate(model, X, y, cv=GroupKFold(3), params={"groups": groups})
            scores.append(outer["test_score"])
    np.testing.assert_allclose(*scores)


def test_plots_find_the_classifier_in_a_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), SVC(strategy="bdt"))
    search = SVMSearchCV(pipeline, {"svc__C": [1, 2]}).fit(*blobs()[:2])
    labels = {text.get_text() for text in plots.class_tree(search).findobj(Text)}
    assert labels >= {"0", "1", "2", "3"}
