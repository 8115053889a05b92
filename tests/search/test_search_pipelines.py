import numpy as np
import pandas as pd
import pytest
from helpers import blobs, rbf
from search_helpers import assert_same_results
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

from duelsvm import NPSVC, SVC, SVMSearchCV, plots

X, y, _ = blobs()
GRID = {"svc__C": [0.1, 10], "svc__gamma": [0.05, "scale"]}


def svc(**parameters):
    return SVC(tol=1e-8, **parameters)


@pytest.mark.parametrize("scoring", [None, "f1_macro", "matthews_corrcoef"])
def test_steps_may_vary_or_be_swapped(scoring):
    pipeline = Pipeline([("scale", StandardScaler()), ("pick", SelectKBest(k=3)), ("svc", svc())])
    grid = [
        {"pick__k": [2, 4], "scale": [MinMaxScaler(), "passthrough"], **GRID},
        {"svc": [NPSVC(tol=1e-8), LogisticRegression()], "svc__C": [0.01, 3]},
    ]
    assert_same_results(pipeline, grid, X, y, scoring=scoring, cv=3)


def test_selecting_among_noise_scores_near_chance():
    noise, labels = np.random.default_rng(0).normal(size=(100, 5000)), np.arange(100) % 2
    pipeline = make_pipeline(SelectKBest(k=20), svc())
    assert SVMSearchCV(pipeline).fit(noise, labels).best_score_ < 0.65
    assert_same_results(pipeline, GRID, noise, labels)


def test_frames_and_texts_reach_the_first_step_and_a_users_scorer():
    def on_red_rows(model, rows, labels):
        return (model.predict(rows) == labels)[rows["colour"] == "red"].mean()

    frame = pd.DataFrame({"size": X[:, 0], "colour": np.where(X[:, 1] > 0, "red", "blue")})
    columns = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["colour"]), remainder=StandardScaler()
    )
    pipeline = make_pipeline(columns.set_output(transform="pandas"), svc())
    assert_same_results(pipeline, GRID, frame, y, scoring=on_red_rows, return_train_score=True)
    texts = [" ".join(f"w{k}x{int(value)}" for k, value in enumerate(row + 9)) for row in X]
    assert_same_results(make_pipeline(TfidfVectorizer(), svc()), GRID, texts, y)


class Counting(TransformerMixin, BaseEstimator):
    fits = 0

    def __init__(self, factor=1):
        self.factor = factor

    def fit(self, X, y):
        Counting.fits += 1
        return self

    def transform(self, X):
        return X * self.factor


@pytest.mark.parametrize(
    ("n_rows", "grid", "n_settings"),
    [(150, None, 1), (7000, None, 1), (150, {"counting__factor": [1, 2], **GRID}, 2)],
)
def test_early_steps_are_fitted_once_a_fold_and_setting(n_rows, grid, n_settings, monkeypatch):
    monkeypatch.setattr(Counting, "fits", 0)
    rows, labels, _ = blobs(n_rows, spread=0.4)
    search = SVMSearchCV(make_pipeline(Counting(1000), SVC()), grid, cv=3).fit(rows, labels)
    assert Counting.fits == 3 * n_settings + 1
    expected = cross_val_score(search.best_estimator_, rows, labels, cv=3).mean()
    assert search.best_score_ == pytest.approx(expected, abs=0.01)
    assert expected > 0.9
    assert plots.search_scores(search).axes[0].images[0].get_array().max() == search.best_score_


class Gram(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        self.rows_ = X
        return self

    def transform(self, X):
        return rbf(X, self.rows_, 0.2)


def test_a_step_may_compute_the_kernel():
    pipeline = make_pipeline(Gram(), svc(kernel="precomputed"))
    assert_same_results(pipeline, {"svc__C": [0.1, 10]}, X, y)
    assert SVMSearchCV(pipeline, cv=2).fit(X, y).best_params_.keys() == {"svc__C"}


def test_a_step_that_fails_gives_the_error_score():
    pipeline = make_pipeline(SelectKBest(), SVC())
    with pytest.warns(FitFailedWarning, match="'k' parameter"):
        search = SVMSearchCV(pipeline, {"selectkbest__k": [-1, 2]}).fit(X, y)
    assert search.cv_results_["rank_test_score"].tolist() == [2, 1]
    with pytest.raises(ValueError, match="Invalid parameter 'C'"):
        SVMSearchCV(pipeline, {"C": [1]}).fit(X, y)
    with pytest.raises(TypeError, match="GridSearchCV"):
        SVMSearchCV(make_pipeline(StandardScaler(), LogisticRegression())).fit(X, y)


def test_weights_reach_the_svm_and_the_scores():
    weights, grid = np.arange(len(y)) % 3, {"C": [0.1, 10]}
    bare = SVMSearchCV(svc(), grid).fit(X, y, sample_weight=weights)
    piped = SVMSearchCV(make_pipeline(Counting(), svc()), {"svc__C": grid["C"]})
    piped.fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(*(it.cv_results_["mean_test_score"] for it in (bare, piped)))
    np.testing.assert_allclose(bare.decision_function(X), piped.decision_function(X))
