"""ONNX graphs that take raw columns, that stay in float32, and that other estimators wrap."""

import numpy as np
import onnx
import pandas as pd
import pytest
from exports import convert, run_on_columns, run_onnx
from helpers import blobs, loans, striped
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

from duelsvm import NPSVC, SVC, AutoClassifier, TableEncoder, load
from duelsvm.export import to_onnx

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")


def types_within(graph):
    graph = onnx.shape_inference.infer_shapes(graph, strict_mode=True).graph
    bodies = [it.g for node in graph.node for it in node.attribute if it.HasField("g")]
    return {
        *(it.data_type for each in (graph, *bodies) for it in each.initializer),
        *(it.type.tensor_type.elem_type for each in (graph, *bodies) for it in each.value_info),
    }


def test_a_commands_model_takes_gaps_named_gaps_and_unseen_categories(duelsvm):
    (frame, y), fresh = loans(), loans(seed=1)[0]
    frame.assign(status=y).to_csv("loans.csv", index=False)
    duelsvm("train loans.csv --no-auto --probability --missing -99 --missing unknown")
    said = duelsvm("export model.npz --format onnx --inputs columns")
    assert ("4 columns" in said.out, said.err) == (True, "")
    fresh.loc[:39, "job"] = ["astronaut", "PART", "Fixed", "unknown"] * 10
    fresh.loc[40:60, "years"] = -99
    labels, shares = run_on_columns(onnx.load("model.onnx"), fresh)
    assert np.array_equal(labels, load("model.npz").predict(fresh))
    np.testing.assert_allclose(shares, load("model.npz").predict_proba(fresh), atol=1e-4)
    duelsvm("export model.npz --format c --inputs columns", fails_with="--inputs does not apply")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_automatic_model_with_costs(dtype):
    (frame, y), fresh = striped(300), striped(seed=1)[0]
    model = AutoClassifier().fit(frame, y).with_costs({"b": 3})
    graph = to_onnx(model, inputs="columns", dtype=dtype)
    assert np.array_equal(run_on_columns(graph, fresh)[0], model.predict(fresh))
    assert (onnx.TensorProto.DOUBLE in types_within(graph)) == (dtype is np.float64)


def test_a_column_may_be_a_list_and_have_any_name():
    X, y, _ = blobs(n_features=6)
    frame = pd.DataFrame(X[:, :4], columns=["label", "constant_0", "_concat_1", "é {}"])
    frame["embedding"] = list(X[:, 4:])
    model = make_pipeline(TableEncoder(), SVC()).fit(frame, y)
    graph = to_onnx(model, inputs="columns")
    assert [it.name for it in graph.graph.output] == ["label_"]
    assert np.array_equal(run_on_columns(graph, frame)[0], model.predict(frame))
    with pytest.raises(ValueError, match="'matrix' or 'columns', not 'rows'"):
        to_onnx(model, inputs="rows")


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize(("kind", "strategy"), [(SVC, "max_wins"), (SVC, "apbdt"), (NPSVC, "ovr")])
def test_a_float32_graph_has_nothing_in_float64(kernel, kind, strategy):
    model = kind(kernel=kernel, strategy=strategy, probability=True).fit(*blobs(60)[:2])
    assert onnx.TensorProto.DOUBLE not in types_within(to_onnx(model))


def test_a_model_that_needs_more_digits_says_so(recwarn):
    X, y, fresh = blobs(300, spread=2)
    model = SVC(C=1e7, gamma=1e-3).fit(X, y)
    assert (run_onnx(to_onnx(model, dtype=np.float64), fresh)[0] == model.predict(fresh)).all()
    assert not recwarn
    with pytest.warns(UserWarning, match="too coarse for this model's coefficients"):
        to_onnx(model)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_a_flat_kernel_keeps_its_digits_in_float32(kernel, recwarn):
    X, y, fresh = blobs(300, 2, spread=2)
    model = SVC(kernel=kernel, C=1e5, gamma=1e-4, probability=True).fit(X, y)
    shares = run_onnx(to_onnx(model), rows := fresh.astype("f"))[1]
    np.testing.assert_allclose(shares, model.predict_proba(rows), atol=1e-3)
    assert not recwarn


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "model",
    [
        CalibratedClassifierCV(SVC(), cv=3),
        CalibratedClassifierCV(SVC(probability=True), cv=3, ensemble=False),
        VotingClassifier([("svm", SVC(probability=True))], voting="soft", flatten_transform=False),
    ],
)
def test_skl2onnx_gives_a_wrapper_what_it_reads(model, n_classes):
    X, y, fresh = blobs(200, n_classes)
    rows, model = fresh.astype("f"), model.fit(X, np.array(list("abcd"))[y])
    labels, shares = convert(model, rows)
    assert np.array_equal(labels, model.predict(rows))
    np.testing.assert_allclose(shares, model.predict_proba(rows), atol=1e-4)


@pytest.mark.parametrize(
    ("model", "remedy"),
    [
        (OneVsRestClassifier(SVC()), "strategy='ovr'"),
        (OneVsRestClassifier(SVC(probability=True)), "strategy='ovr'"),
        (CalibratedClassifierCV(SVC(strategy="ddag"), cv=2), "probability=True"),
    ],
)
def test_skl2onnx_refuses_a_wrapper_that_it_would_get_wrong(model, remedy):
    X, y, fresh = blobs()
    with pytest.raises(ValueError, match=remedy):
        convert(model.fit(X, y), fresh.astype("f"))
