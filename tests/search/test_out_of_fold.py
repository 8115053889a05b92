"""Out-of-fold probabilities, the conformal sets that they give, and the model's summary."""

import pickle

import numpy as np
import pytest
from helpers import loans
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import TimeSeriesSplit

from duelsvm import (
    SVC,
    AutoClassifier,
    CellClassifier,
    OpenSetClassifier,
    compress,
    load,
    plots,
    reasons,
    save,
)
from duelsvm.models import conformal
from duelsvm.search import auto_search

ALL_X, ALL_Y = make_blobs(4600, 3, centers=6, cluster_std=4, random_state=0)
X, Y, NEW, NEW_Y = ALL_X[:600], ALL_Y[:600], ALL_X[600:], ALL_Y[600:]


@pytest.fixture(scope="module")
def model():
    return AutoClassifier().fit(X, Y)


@pytest.fixture
def as_if_long(monkeypatch):
    monkeypatch.setattr(auto_search, "MANY_ROWS", 400)
    monkeypatch.setattr(auto_search, "LARGE_FOLD", 100)


@pytest.mark.parametrize("n_rows", [5, 19, 200])
@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.975, 0.999])
def test_each_row_is_covered_as_often_as_promised_by_the_others(n_rows, coverage):
    rng = np.random.default_rng(n_rows)
    probabilities, labels = rng.dirichlet(np.ones(8), n_rows), rng.integers(8, size=n_rows)
    n_covered = 0
    for row in range(n_rows):
        others = np.arange(n_rows) != row
        quantiles = conformal.conformity_quantiles(
            probabilities[others], labels[others], np.ones(n_rows - 1)
        )
        least = conformal.least_conformity(quantiles, coverage)
        n_covered += conformal.plausible_classes(probabilities[[row]], least)[0, labels[row]]
    assert coverage * n_rows <= n_covered <= coverage * n_rows + 2


@pytest.mark.parametrize(
    "estimator",
    [
        None,
        SVC(strategy="ovr", probability=True),
        SVC(strategy="apbdt"),
        SVC(probability=True, class_weight={0: 5}),
        CellClassifier(SVC(probability=True), 300),
        OpenSetClassifier(SVC()),
    ],
    ids=repr,
)
def test_sets_hold_the_true_class_of_new_rows(estimator):
    sets = AutoClassifier(estimator).fit(X, Y).predict_set(NEW)
    assert sets.dtype == bool
    assert 0.87 < sets[np.arange(len(NEW)), NEW_Y].mean() < 0.94


def test_sets_grow_with_the_coverage_and_are_never_empty(model):
    least, usual, most = (model.predict_set(NEW, it) for it in (0.01, 0.9, 0.9999))
    np.testing.assert_array_equal(least, model.predict(NEW)[:, None] == model.classes_)
    assert (least <= usual).all()
    assert least.sum() < usual.sum() < most.sum() == most.size


@pytest.mark.parametrize("coverage", [0, 1, 90, np.nan, "0.9"])
def test_a_coverage_must_be_a_share(model, coverage):
    with pytest.raises(ValueError, match="share between 0 and 1"):
        model.predict_set(NEW, coverage)


def test_a_saved_or_pickled_model_remembers(model, tmp_path):
    save(model, tmp_path / "m.npz")
    for copy in (load(tmp_path / "m.npz"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_set(NEW), model.predict_set(NEW))
        assert copy.summary() == model.summary()
        assert len(plots.warps(copy).axes) == 3
    np.testing.assert_array_equal(copy.out_of_fold_, model.out_of_fold_)


def test_what_no_longer_holds_is_forgotten(model):
    dearer = model.with_costs({0: 3})
    np.testing.assert_array_equal(dearer.predict_set(NEW), model.predict_set(NEW))
    assert "from before its costs were changed" in dearer.summary()
    assert "Changed" not in model.summary()

    refitted = pickle.loads(pickle.dumps(model.pipeline_))
    refitted[-1].fit(refitted[:-1].transform(NEW[:99]), NEW_Y[:99])
    assert "Tuned" not in refitted.summary()
    for changed in (model.without_classes([0]), compress(model, X, Y, 20), refitted):
        with pytest.raises(ValueError, match="no out-of-fold probabilities"):
            changed.predict_set(NEW)
    assert not hasattr(model.without_classes([0]), "out_of_fold_")


def test_the_probabilities_are_those_behind_the_score(model):
    np.testing.assert_allclose(model.out_of_fold_.sum(axis=1), 1)
    assert np.mean(model.out_of_fold_.argmax(axis=1) == Y) == pytest.approx(model.best_score_, 0.01)


@pytest.mark.parametrize("is_long", [False, True])
def test_no_row_is_answered_by_a_model_that_knew_its_label(is_long, request):
    if is_long:
        request.getfixturevalue("as_if_long")
    rng = np.random.default_rng(0)
    noise, y = rng.normal(size=(800, 60)), rng.integers(2, size=800)
    probabilities = AutoClassifier().fit(noise, y).out_of_fold_
    assert roc_auc_score(y, probabilities[:, 1]) < 0.57


@pytest.mark.usefixtures("as_if_long")
def test_a_long_table_fits_its_other_folds_when_they_are_asked_for(model):
    fitted = AutoClassifier(max_time=60).fit(X, Y)
    assert not hasattr(pickle.loads(pickle.dumps(fitted)), "out_of_fold_")
    assert np.abs(fitted.out_of_fold_ - model.out_of_fold_).mean() < 0.03
    assert hasattr(pickle.loads(pickle.dumps(fitted)), "out_of_fold_")


def test_rows_that_are_never_held_out_have_gaps():
    y = Y.astype(str).astype(object)
    y[[7, 500]] = None
    weights = (np.arange(600) != 400).astype(float)
    with pytest.warns(UserWarning, match="no label"):
        fitted = AutoClassifier().fit(X, y, weights)
    assert np.flatnonzero(np.isnan(fitted.out_of_fold_[:, 0])).tolist() == [7, 400, 500]
    by_time = AutoClassifier(cv=TimeSeriesSplit(3)).fit(X, Y)
    np.testing.assert_array_equal(np.isnan(by_time.out_of_fold_[:, 0]), np.arange(600) < 150)


def test_with_no_time_there_are_no_sets():
    fitted = AutoClassifier(max_time=1e-9).fit(X, Y)
    assert not hasattr(fitted, "out_of_fold_")
    with pytest.raises(NotFittedError):
        _ = AutoClassifier().out_of_fold_
    with pytest.raises(ValueError, match="the time to cross-validate"):
        fitted.predict_set(X)


def test_the_summary_has_the_options_scores_and_importances():
    frame, y = loans()
    frame = frame.rename(columns={"years": "<b>years</b>"})
    fitted = AutoClassifier(scoring="roc_auc", cv=3).fit(frame, y)
    text = fitted.summary()
    assert f"{fitted.best_score_:.4f} cross-validated roc_auc (3 folds)" in text
    assert "gets 0.5000 in the folds" in text
    assert "cv=3, scoring='roc_auc'" in text
    assert f"income {fitted.feature_importances_[0]:.0%}" in text

    shown = fitted._repr_mimebundle_()
    assert shown["text/plain"] == text
    assert "&lt;b&gt;years" in shown["text/html"]
    assert "<b>years" not in shown["text/html"]
    for unfitted in (clone(fitted), fitted.pipeline_[:-1]):
        assert unfitted._repr_mimebundle_()["text/plain"] == repr(unfitted)
        with pytest.raises(NotFittedError):
            unfitted.summary()


def test_verbose_shows_the_leading_score(capsys):
    AutoClassifier(verbose=True).fit(X[:100], Y[:100])
    assert "leading accuracy" in capsys.readouterr().err


def test_reasons_toward_a_class_add_up_to_its_score(model):
    typical = model.pipeline_[0].typical_row()
    expected = model.decision_function(NEW[:20]) - model.pipeline_[1:].decision_function(typical)
    np.testing.assert_allclose(reasons(model, NEW[:20], toward="2").sum(axis=1), expected[:, 2])
    with pytest.raises(ValueError, match="9 is not one of the model's classes"):
        reasons(model, NEW[:20], toward=9)
