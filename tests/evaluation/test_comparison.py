import io
import re

import numpy as np
import pytest
from helpers import PAIRWISE, blobs
from matplotlib.figure import Figure
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import KFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from duelsvm import NPSVC, SVC, SVMSearchCV, compare, plots
from duelsvm.evaluation import comparison
from duelsvm.training.trainer import Trainer

DATA = blobs(200, 6, 3)[:2]
HOSTILE = "<script>$\\oops{$"


def test_it_equals_cross_validating_a_pipeline():
    methods = {
        "we": SVC(strategy="we"),
        "ddag": SVC(strategy="ddag"),
        "np": NPSVC(strategy="apbdt"),
    }
    methods |= {"neighbours": KNeighborsClassifier(), "tuned": SVC(C=9)}
    cv, metrics = KFold(3, shuffle=True, random_state=0), ["accuracy", "balanced_accuracy"]
    folds = compare(methods, {"blobs": DATA}, cv=cv).folds.set_index("method")
    for name, method in methods.items():
        expected = cross_validate(
            make_pipeline(MinMaxScaler((-1, 1)), method), *DATA, cv=cv, scoring=metrics
        )
        for metric in metrics:
            np.testing.assert_allclose(folds.loc[name, metric], expected[f"test_{metric}"])
    assert (folds.loc["ddag", "duels"] == 5).all()


def test_pairwise_strategies_are_trained_once(monkeypatch):
    calls, train = [], Trainer.train
    monkeypatch.setattr(Trainer, "train", lambda *args: calls.append(1) or train(*args))
    compare({name: SVC(strategy=name) for name in PAIRWISE}, {"blobs": DATA}, cv=3)
    assert len(calls) == 3


def test_tuning_rescues_a_bad_setting():
    plain, tuned = (
        compare({"m": SVC(gamma=1e4)}, {"d": DATA}, cv=2, tune=tune) for tune in (False, True)
    )
    assert tuned.scores.iloc[0, 0] > plain.scores.iloc[0, 0] + 0.2


def test_an_interrupted_run_resumes(tmp_path, monkeypatch):
    datasets, sizes, run = {"a": DATA, "b": blobs()[:2]}, [], comparison._cross_validate

    def stop_once(methods, data, *rest):
        sizes.append(len(data.rows.X))
        if len(sizes) == 2:
            raise KeyboardInterrupt
        return run(methods, data, *rest)

    monkeypatch.setattr(comparison, "_cross_validate", stop_once)
    with pytest.raises(KeyboardInterrupt):
        compare({"m": SVC()}, datasets, checkpoint=tmp_path)
    assert len(compare({"m": SVC()}, datasets, checkpoint=tmp_path).folds) == 10
    compare({"m": SVC(C=2)}, datasets, checkpoint=tmp_path)
    assert sizes == [200, 150, 150, 200, 150]


def test_the_verdict_tells_a_real_difference_from_none():
    assert compare({"a": SVC(), "b": SVC()}, {"d": DATA}).verdict.startswith("No method differs")
    for n_sets in (1, 6):
        datasets = {f"d{seed}": blobs(seed=seed)[:2] for seed in range(n_sets)}
        assert (
            "significantly beats guess"
            in compare({"svm": SVC(), "guess": DummyClassifier()}, datasets).verdict
        )


def test_the_report_is_self_contained_and_names_stay_text(tmp_path):
    compare({HOSTILE: SVC(), "b": NPSVC()}, {HOSTILE: DATA, "e": DATA}, cv=2).report(tmp_path / "r")
    page = (tmp_path / "r").read_text("utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert set(re.findall(r'(?:src|href)="(.{14})', page)) == {"data:image/png"}


def test_plots_show_the_models_numbers_and_keep_names_as_text():
    X, y = DATA[0], np.array([HOSTILE, *"bcdef"])[DATA[1]]
    model, search = (
        SVC(strategy="we").fit(X, y),
        SVMSearchCV(SVC(), {"C": [1, 5], "gamma": [0.1, "scale"]}).fit(X, y),
    )
    ax = Figure().add_subplot()
    figures = [
        plots.pair_errors(model, ax),
        plots.search_scores(search),
        plots.confusion_matrix(model, X, y),
    ]
    figures += [plots.duels_played(model, X[0]), plots.class_tree(SVC(strategy="bdt").fit(X, y))]
    for figure in figures:
        figure.savefig(io.BytesIO())
    pairs, scores, confusion, duels, tree = (figure.axes[0] for figure in figures)
    np.testing.assert_array_equal(ax.images[0].get_array(), model.pair_errors_)
    assert pairs is ax
    np.testing.assert_array_equal(
        scores.images[0].get_array().ravel(), search.cv_results_["mean_test_score"]
    )
    assert sum(int(text.get_text()) for text in confusion.texts) == len(y)
    assert len(duels.collections[0].get_segments()) == len(model.explain(X[0]))
    assert len(tree.lines) == 5


@pytest.mark.parametrize(
    ("methods", "datasets", "message"),
    [
        ([SVC()], {"blobs": DATA}, "two dicts"),
        ({"svc": SVC()}, DATA, "two dicts"),
        ({"table": SVC(kernel="precomputed")}, {"blobs": DATA}, "'table' needs a precomputed"),
        ({"own": SVC(kernel=lambda A, B: A @ B.T)}, {"blobs": DATA}, "no lambda"),
    ],
)
def test_a_mistaken_call_names_its_cause(methods, datasets, message, tmp_path):
    with pytest.raises((TypeError, ValueError), match=message):
        compare(methods, datasets, checkpoint=tmp_path)
