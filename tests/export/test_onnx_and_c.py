"""Both exports give the model's own answers."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import skl2onnx
from exports import build_and_run, run_c, run_onnx
from helpers import STRATEGIES, blobs, sparse_blobs
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from duelsvm import NPSVC, SVC, CellClassifier, OpenSetClassifier, SVMSearchCV
from duelsvm.export import register_skl2onnx, to_c, to_onnx
from duelsvm.models.classifier import assemble
from duelsvm.strategies.pairwise import as_square, least_error_matching

ONLY_IN_C = ["radag", "se", "we", "vcf"]


def assert_same(model, X, folder, with_onnx=True, dtype=np.float32):
    X = X.astype(dtype)
    numbers, shares = run_c(to_c(model, dtype=dtype), X, folder)
    results = [(model.classes_[numbers], shares)]
    if with_onnx:
        results.append(run_onnx(to_onnx(model, dtype=dtype), X))
    for labels, shares in results:
        assert (labels == model.predict(X.astype(float))).mean() >= 0.999
        assert (shares is not None) == hasattr(model, "predict_proba")
        if shares is not None:
            np.testing.assert_allclose(shares, model.predict_proba(X.astype(float)), atol=1e-5)
            assert (model.classes_[shares.argmax(axis=1)] == labels).all()


def noisy(n_classes=9):
    X, y, _ = blobs(20 * n_classes, n_classes, 4, spread=5)
    return X, y, 5 * np.random.default_rng(1).normal(size=(1000, 4))


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    ("kind", "n_classes", "probability"), [(SVC, 9, True), (NPSVC, 10, False), (SVC, 2, True)]
)
def test_every_strategy_on_rows_with_tied_votes(kind, n_classes, probability, strategy, tmp_path):
    X, y, rows = noisy(n_classes)
    order = np.random.default_rng(0).permutation(n_classes).tolist()
    model = kind(C=10, strategy=strategy, probability=probability, class_order=order)
    model.set_params(vcf_threshold=30).fit(X, y, (y != 3) * 1.0)
    assert_same(model, rows, tmp_path, strategy not in ONLY_IN_C or n_classes == 2)


def test_both_tie_rules_are_followed(tmp_path):
    X, y, rows = noisy()
    models = [
        SVC(C=10, break_ties=rule).fit(X, np.array(list("abcdefghi"))[y]) for rule in (True, False)
    ]
    assert (models[0].predict(rows) != models[1].predict(rows)).mean() > 0.03
    for model in models:
        assert_same(model, rows, tmp_path)


@pytest.mark.parametrize(
    "model",
    [
        SVC(kernel="linear", C=0.1),
        SVC(kernel="poly", degree=2, coef0=1, probability=True),
        SVC(kernel="sigmoid", gamma=0.02, coef0=-0.5),
        NPSVC(kernel="linear", C=0.1, plane_distance="geometric", probability=True),
        SVC(C=1e4, gamma=0.003),
        SVC(max_iter=0),
        make_pipeline(StandardScaler(), MinMaxScaler(), SVC()),
        SVMSearchCV(SVC(), {"C": [1, 10]}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*max_iter=0")
def test_kernels_pipelines_and_searches(model, tmp_path):
    X, y, fresh = blobs(300, 5)
    assert_same(model.fit(X, y), fresh, tmp_path)


@pytest.mark.parametrize(("offset", "dtype"), [(1e4, np.float32), (1e10, np.float64)])
@pytest.mark.parametrize("probability", [False, True])
def test_features_far_from_the_origin(offset, dtype, probability, tmp_path):
    X, y, fresh = blobs(600, 5)
    model = SVC(gamma=0.5, probability=probability).fit(X + offset, y)
    assert_same(model, fresh + offset, tmp_path, dtype=dtype)


def test_a_sparse_model_takes_dense_rows_in_any_batch(tmp_path):
    X, y, fresh = sparse_blobs()
    model, rows = SVC().fit(X, y), fresh.toarray().astype(np.float32)
    assert_same(model, rows, tmp_path)
    for n_rows in (0, 1):
        assert (
            run_onnx(to_onnx(model), rows[:n_rows])[0].tolist()
            == model.predict(rows)[:n_rows].tolist()
        )


@pytest.mark.parametrize("n_levels", [2, 5, 1000])
def test_cs_matchings_are_ours_even_among_equal_errors(n_levels, tmp_path):
    rng, n_classes = np.random.default_rng(n_levels), 30
    model = SVC(strategy="radag", pair_error="support").fit(*blobs(60, n_classes)[:2])
    errors, parts = rng.integers(n_levels, size=435) ** 0.5 / 40, model._record
    errors += np.add.outer(*[rng.integers(3, size=n_classes) / 40] * 2)[
        np.triu_indices(n_classes, 1)
    ]
    model = assemble(model, replace(parts, referee=replace(parts.referee, errors=errors)))
    rounds = [np.sort(rng.permutation(n_classes)[: rng.integers(2, 31)]) for _ in range(400)]
    main = """
        #include <stdio.h>
        #include "model.c"
        int main(void) {
            static model_Matching m; int n, live[model_N_CLASSES];
            while (scanf("%d", &n) == 1) {
                for (int k = 0; k < n; k++) if (scanf("%d", live + k) != 1) return 1;
                model_pair_off(&m, live, n);
                for (int k = 0; k < n; k++)
                    if (m.mate[k] > k) printf("%d %d ", live[k], live[m.mate[k]]);
                puts("");
            }
        }
    """
    given = " ".join(str(number) for live in rounds for number in (len(live), *live))
    lines = build_and_run(to_c(model), main, tmp_path, given.encode()).splitlines()
    for live, line in zip(rounds, lines, strict=True):
        expected = least_error_matching(as_square(errors, n_classes), tuple(live.tolist()))
        assert list(map(int, line.split())) == np.ravel(expected).tolist()


def test_users_text_stays_text(tmp_path):
    names = ['"; exit(1); //', "*/ #error", "a\\", "??/", "line\nbreak", "{{ 1 }}", "é雪7", "%s"]
    X, y, _ = blobs(80, 8)
    model = SVC().fit(pd.DataFrame(X, columns=names[:5]), np.array(names)[y])
    main = """
        #include <stdio.h>
        #include "model.c"
        int main(void) {
            const float bad[5] = {0, NAN};
            for (int k = 0; k < my_n_classes; k++) printf("%s|", my_classes[k]);
            for (int k = 0; k < my_n_inputs; k++) printf("%s|", my_inputs[k]);
            printf("%d", my_predict(bad));
        }
    """
    out = build_and_run(to_c(model, "my"), main, tmp_path, flags=["-O2"]).decode()
    assert out.split("|") == [*sorted(names), *names[:5], "-1"]
    facts = {entry.key: json.loads(entry.value) for entry in to_onnx(model).metadata_props}
    assert facts["classes"] == sorted(names)
    for name in ("", "1a", "a b", "a\n", "é"):
        with pytest.raises(ValueError, match="letters, digits"):
            to_c(model, name)


@pytest.mark.parametrize("strategy", ONLY_IN_C)
def test_onnx_refuses_a_strategy_by_name(strategy):
    with pytest.raises(ValueError, match=f"'{strategy}'.*with_strategy.*export to C"):
        to_onnx(SVC(strategy=strategy).fit(*blobs()[:2]))


@pytest.mark.parametrize("export", [to_c, to_onnx])
@pytest.mark.parametrize(
    ("model", "message"),
    [
        (CellClassifier(SVC()), "CellClassifier cannot be exported"),
        (OpenSetClassifier(SVC()), "drop its threshold"),
        (SVC(kernel=lambda a, b: a @ b.T), "callable kernel"),
        (make_pipeline(PCA(2), SVC()), "no PCA"),
    ],
)
def test_what_cannot_be_exported_is_refused(export, model, message):
    with pytest.raises((ValueError, TypeError), match=message):
        export(model.fit(*blobs()[:2]))


@pytest.mark.parametrize("options", [None, {"zipmap": False}])
@pytest.mark.parametrize(
    "last", [SVC(probability=True), NPSVC(strategy="ddag"), SVMSearchCV(SVC(), {"C": [3]})]
)
@pytest.mark.parametrize("classes", [np.arange(4), np.array(list("abcd"))])
def test_skl2onnx_converts_a_pipeline(last, options, classes):
    X, y, fresh = blobs(300)
    pipeline, rows = (
        make_pipeline(StandardScaler(), PCA(3), last).fit(X, classes[y]),
        fresh.astype("f"),
    )
    register_skl2onnx()
    labels, shares = run_onnx(skl2onnx.to_onnx(pipeline, rows, options=options), rows)
    assert (labels == pipeline.predict(rows)).all()
    if hasattr(pipeline, "predict_proba"):
        np.testing.assert_allclose(shares, pipeline.predict_proba(rows), atol=1e-4)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("export", [to_c, to_onnx])
def test_a_column_that_float32_cannot_hold_is_named(export, layout, kernel, recwarn):
    X, y, _ = blobs()
    export(SVC(kernel=kernel, gamma=0.2).fit(layout(X), y))
    X[:, 2] += 2e7
    model = SVC(kernel=kernel, gamma=0.2).fit(layout(X), y)
    export(model, dtype=np.float64)
    assert not [it for it in recwarn if "too coarse" in str(it.message)]
    with pytest.warns(UserWarning, match=r"too coarse for column\(s\) '3'\."):
        export(model)
