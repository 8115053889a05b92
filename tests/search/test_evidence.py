"""The evidence's gradient against finite differences of its definition, and what it learns."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.linalg import null_space
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import laplacian_kernel

from duelsvm import AutoClassifier
from duelsvm.search import contest
from duelsvm.search import evidence as module
from duelsvm.search.auto_search import layout_of
from duelsvm.search.evidence import Evidence, Terms, learn_warp
from duelsvm.search.rows import Rows
from duelsvm.table.encoder import AutoEncoder
from duelsvm.table.warp import by_rank, first_curves


def table(n_rows, n_codes, seed=0):
    """Give a table whose odds follow a step in one number, and half of the codes."""
    rng = np.random.default_rng(seed)
    code = rng.integers(n_codes, size=n_rows)
    frame = pd.DataFrame(
        {
            "step": rng.normal(size=n_rows),
            "noise": np.where(rng.random(n_rows) < 0.1, np.nan, rng.integers(5, size=n_rows)),
            "town": rng.choice(["Bern", "Chur", "Sion"], n_rows),
            "code": [f"c{it}" for it in code],
        }
    )
    log_odds = 3 * (frame["step"] > 0.5) + 3 * (code % 2) - 2.5
    return frame, (rng.random(n_rows) < 1 / (1 + np.exp(-log_odds))).to_numpy().astype(int)


def encoded(frame, y, weights=None):
    encoder = AutoEncoder("none", use=["code"])
    X = encoder.fit_transform(frame)
    return Rows.checked(X, y, weights), layout_of(X, encoder), encoder


def log_evidence(evidence, terms, rows):
    """Give the likelihood of the targets' contrasts, from the warped one-hot rows themselves."""
    X = evidence.learned(terms).curves.apply(rows.X)
    K = laplacian_kernel(X.toarray() if sp.issparse(X) else X, gamma=1)
    signal, noise = np.exp(terms.variances)
    noises = noise * rows.weights.mean() / rows.weights
    contrasts = null_space(np.ones((1, len(rows))))
    A = contrasts.T @ (signal * K + np.diag(noises + module.LEAST_NOISE * signal)) @ contrasts
    one_hot = np.eye(len(rows.classes))[rows.labels]
    targets = contrasts.T @ one_hot / (one_hot - one_hot.mean(axis=0)).std()
    fit = np.mean(np.sum(targets * np.linalg.solve(A, targets), axis=0))
    return -(len(rows.classes) - 1) * (fit + np.linalg.slogdet(A)[1]) / 2


@pytest.mark.parametrize(("n_codes", "n_classes"), [(4, 2), (70, 3)])
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-5), (np.float32, 5e-3)])
def test_the_gradient_matches_finite_differences(n_codes, n_classes, dtype, rtol):
    rng = np.random.default_rng(0)
    frame, y = table(150, n_codes)
    y[:30] = n_classes - 1
    rows, layout, _ = encoded(frame, y, rng.uniform(0.5, 2, 150))
    assert sp.issparse(rows.X) == (n_codes > 4)
    evidence = Evidence(rows, first_curves(rows.X, layout, by_rank), layout, dtype)
    terms = Terms(*(rng.normal(size=it.shape) / 3 for it in evidence.first_terms()))
    gradient = evidence.gradient(terms, np.arange(150))

    for name, own in terms._asdict().items():
        direction = rng.normal(size=own.shape)
        up, down = (
            log_evidence(evidence, terms._replace(**{name: own + step * direction}), rows)
            for step in (1e-5, -1e-5)
        )
        slope = np.sum(getattr(gradient, name) * direction)
        assert slope == pytest.approx((up - down) / 2e-5, rel=rtol), name


def test_it_steepens_the_step_and_flattens_the_noise():
    rows, layout, encoder = encoded(*table(3000, 6))
    curves = learn_warp(rows, np.arange(3000), layout).curves
    rises = {name: curves.rises[own].mean() for name, own in encoder.output_columns().items()}
    assert min(rises["step"], rises["code"]) > 4 * max(rises["noise"], rises["town"])
    steepest = curves.slopes[0].argmax()
    assert curves.knots[0, steepest] == pytest.approx(0.5, abs=0.25)


def test_no_value_of_a_long_column_is_cut_off():
    (frame, y), (new, new_y) = table(8000, 1000), table(4000, 1000, seed=1)
    model = AutoClassifier().fit(frame, y)
    assert len(model.pipeline_[0].categories_["code"]) == frame["code"].nunique()
    is_rarer = new["code"].isin(frame["code"].value_counts().index[500:])
    is_low = is_rarer & (new["step"] < 0.5)  # where nothing but the code says anything
    assert roc_auc_score(new_y[is_low], model.predict_proba(new[is_low])[:, 1]) > 0.7


@pytest.mark.parametrize("n_rows", [300, 5000])
def test_no_held_out_label_shapes_the_warp_that_it_is_scored_with(n_rows, monkeypatch):
    warps = []
    monkeypatch.setattr(
        contest, "learn_warp", lambda *given: warps.append(learn_warp(*given)) or warps[-1]
    )
    frame, y = table(n_rows, 6)
    train, test = np.split(np.arange(n_rows), [n_rows * 3 // 4])
    for labels in y, np.concatenate([y[train], 1 - y[test]]):
        AutoClassifier(cv=[(train, test)]).fit(frame, labels)
    first, second = warps
    np.testing.assert_array_equal(first.curves.heights, second.curves.heights)
