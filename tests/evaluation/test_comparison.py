import html
import io
import re

import numpy as np
import pandas as pd
import pytest
from helpers import PAIRWISE, blobs
from matplotlib.figure import Figure
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupKFold, KFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from duelsvm import (
    NPSVC,
    SVC,
    CellClassifier,
    OpenSetClassifier,
    SVMSearchCV,
    TableEncoder,
    compare,
    plots,
)
from duelsvm.evaluation.compare import _cross_validate
from duelsvm.training.plan import SolverPlan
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
    datasets = {"a": DATA, "b": blobs()[:2]}
    sizes = []

    def stop_once(methods, rows, *rest):
        sizes.append(len(rows))
        if len(sizes) == 2:
            raise KeyboardInterrupt
        return _cross_validate(methods, rows, *rest)

    monkeypatch.setattr("duelsvm.evaluation.compare._cross_validate", stop_once)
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


def test_a_pipeline_gets_the_data_as_given_and_is_tuned():
    texts = [" ".join(f"w{k}x{int(value)}" for k, value in enumerate(row + 9)) for row in DATA[0]]
    pipeline, cv = make_pipeline(TfidfVectorizer(), SVC(C=1e-3)), KFold(2)
    data = {"texts": (texts, DATA[1])}
    plain = compare({"p": pipeline}, data, cv=cv, scoring="f1_macro")
    expected = cross_validate(pipeline, texts, DATA[1], cv=cv, scoring="f1_macro")["test_score"]
    np.testing.assert_allclose(plain.folds["f1_macro"], expected)
    for tune in (True, {"C": [1e-3, 10]}, {"svc__C": [1e-3, 10]}):
        tuned = compare({"p": pipeline}, data, cv=cv, scoring="f1_macro", tune=tune)
        assert tuned.scores.iloc[0, 0] > expected.mean() + 0.1


def test_weights_and_groups_are_used_as_scikit_learn_would():
    (X, y), weights, groups = DATA, np.arange(200) % 3 + 0.5, np.arange(200) % 9
    settings = {"groups": groups, "sample_weight": weights, "scale": "none"}
    result = compare({"m": SVC(strategy="we")}, {"d": DATA}, cv=GroupKFold(3), **settings)
    for fold, (train, test) in enumerate(GroupKFold(3).split(X, y, groups)):
        model = SVC(strategy="we").fit(X[train], y[train], weights[train], groups=groups[train])
        expected = balanced_accuracy_score(
            y[test], model.predict(X[test]), sample_weight=weights[test]
        )
        assert result.folds["balanced_accuracy"][fold] == pytest.approx(expected)


def watch_jobs(monkeypatch):
    """Give a list that collects the job of each plan."""
    jobs = []
    plan = SolverPlan.__init__

    def watching(self, *arguments, **more):
        plan(self, *arguments, **more)
        jobs.append(self.job)

    monkeypatch.setattr(SolverPlan, "__init__", watching)
    return jobs


def test_with_times_every_inner_split_validates_on_later_rows(monkeypatch):
    jobs = watch_jobs(monkeypatch)
    times = np.arange(200)
    compare({"m": SVC(strategy="we")}, {"d": DATA}, cv=2, times=times, tune={"C": [1, 2]})
    sides = [(job.weights, job.watched) for job in jobs if job.watched is not None]
    sides += [fold[:2] for job in jobs for fold in job.folds]
    assert len(sides) > 100
    assert all(np.flatnonzero(a).max() < np.flatnonzero(b).min() for a, b in sides)


@pytest.mark.parametrize(
    "wrap",
    [
        OpenSetClassifier,
        lambda svm: OpenSetClassifier(svm, cv=3),
        lambda svm: CellClassifier(svm, 500),
        lambda svm: make_pipeline(MinMaxScaler(), OpenSetClassifier(svm)),
    ],
)
def test_with_times_a_wrapped_svm_validates_on_later_rows_too(wrap, monkeypatch):
    jobs = watch_jobs(monkeypatch)
    method = wrap(SVC(strategy="we", probability=True))
    compare({"m": method}, {"d": DATA}, cv=2, times=np.arange(200))
    sides = [fold[:2] for job in jobs for fold in job.folds]
    assert sides
    assert all(np.flatnonzero(a).max() < np.flatnonzero(b).min() for a, b in sides)


def test_names_and_identifiers_are_left_out_as_in_training():
    X, y = DATA
    frame = pd.DataFrame(X).add_prefix("x")
    named = frame.assign(name=[f"person {row}" for row in range(len(y))])
    with pytest.warns(UserWarning, match="leaves out column 'name'") as caught:
        folds = compare({"m": SVC()}, {"named": (named, y), "bare": (frame, y)}, cv=3).folds
    assert len(caught) == 1
    for measure in ("accuracy", "support_vectors"):
        by_set = folds.pivot_table(measure, "fold", "dataset")
        np.testing.assert_array_equal(by_set["named"], by_set["bare"])


def test_a_column_keeps_its_type_in_folds_that_show_only_its_numbers():
    X, y = DATA
    sizes = ["1", "2"] * 75 + ["large", "small"] * 25
    frame = pd.DataFrame(X).add_prefix("x").assign(size=sizes)
    folds = compare({"m": SVC()}, {"d": (frame, y)}, cv=KFold(4)).folds
    as_text = make_pipeline(TableEncoder(text=["size"]), SVC())
    with pytest.warns(UserWarning, match="never saw"):
        expected = cross_validate(as_text, frame, y, cv=KFold(4))["test_score"]
    np.testing.assert_allclose(folds["accuracy"], expected)


def test_the_report_records_how_to_repeat_it(tmp_path):
    result = compare({"m": SVC(tol=0.01)}, {"d": DATA}, cv=2, random_state=77, tune={"C": [3, 4]})
    result.report(tmp_path / "r")
    page = html.unescape((tmp_path / "r").read_text("utf-8"))
    facts = "200 rows, 3 columns", "SVC(tol=0.01)", ">77<", "{'C': [3, 4]}", "cv=2", np.__version__
    assert [fact for fact in facts if fact not in page] == []


def test_a_column_of_patients_is_refused_unless_the_folds_are_given():
    rng, patient = np.random.default_rng(0), np.arange(240) // 4
    frame = pd.DataFrame({"patient_id": patient, "x": rng.normal(size=240)})
    data = {"visits": (frame, rng.integers(2, size=60)[patient])}
    methods = {"votes": SVC(), "linear": SVC(kernel="linear")}
    with pytest.raises(ValueError, match=r"'patient_id' looks like groups.*a splitter"):
        compare(methods, data)
    assert len(compare(methods, data, cv=KFold(2)).folds) == 4
