"""Text columns of many values, whose features are sparse, in every use of an automatic model."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from exports import run_c, run_on_columns, run_onnx

from duelsvm import AutoClassifier, TableEncoder, compress, load, reasons, save
from duelsvm.export import to_c, to_onnx
from duelsvm.table.encoder import AutoEncoder

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")


def shops(n_rows, n_classes=2, seed=0):
    """Give a table whose label follows its shop, of which there are 90, and its price."""
    rng = np.random.default_rng(seed)
    shop = rng.integers(90, size=n_rows)
    frame = pd.DataFrame(
        {
            "shop": pd.Series([f"shop {it}" for it in shop]).mask(rng.random(n_rows) < 0.03),
            "price": pd.Series(rng.normal(size=n_rows)).mask(rng.random(n_rows) < 0.03),
            "day": rng.choice(["Mon", "Tue", "Wed"], n_rows),
        }
    )
    is_usual = rng.random(n_rows) < np.where(frame["price"] > 0, 0.95, 0.75)
    return frame, np.array(list("abc"))[np.where(is_usual, shop, shop + 1) % n_classes]


@pytest.fixture(scope="module", params=[2, 3])
def fitted(request):
    frame, y = shops(1000, request.param)
    new, new_y = shops(300, request.param, seed=1)
    new.loc[:4, "shop"] = "a new shop"
    return AutoClassifier().fit(frame, y), frame, y, new, new_y


def test_the_features_are_those_of_the_dense_encoder():
    (frame, _), (new, _) = shops(1000), shops(200, seed=1)
    new.loc[:4, "shop"] = "a new shop"
    automatic, dense = AutoEncoder("none").fit(frame), TableEncoder("none").fit(frame)
    X = automatic.transform(new)
    assert sp.issparse(X)
    named = pd.DataFrame(X.toarray(), columns=automatic.get_feature_names_out())
    np.testing.assert_array_equal(named[dense.get_feature_names_out()], dense.transform(new))
    np.testing.assert_array_equal(named["shop_missing"], new["shop"].isna())


def test_it_learns_saves_and_compresses(fitted, tmp_path):
    model, frame, y, new, new_y = fitted
    assert model.score(new, new_y) > 0.72
    save(model, tmp_path / "m.npz")
    loaded = load(tmp_path / "m.npz")
    np.testing.assert_array_equal(loaded.predict_proba(new), model.predict_proba(new))
    assert compress(model, frame, y, 300).score(new, new_y) > 0.68


def test_the_exports_give_its_answers(fitted, tmp_path):
    model, _, _, new, _ = fitted
    graph = to_onnx(model, dtype=np.float64)
    inputs = json.loads({it.key: it.value for it in graph.metadata_props}["inputs"])
    columns = [new[it["column"]] for it in inputs]
    X = np.column_stack(
        [
            (column == it["equals"]).astype(float).where(column.notna())
            if "equals" in it
            else column
            for column, it in zip(columns, inputs, strict=True)
        ]
    )
    numbers, shares = run_c(to_c(model, dtype=np.float64), X, tmp_path)
    on_columns = run_on_columns(to_onnx(model, inputs="columns"), new)
    for labels, probabilities in (model.classes_[numbers], shares), run_onnx(graph, X), on_columns:
        np.testing.assert_array_equal(labels, model.predict(new))
        np.testing.assert_allclose(probabilities, model.predict_proba(new), atol=1e-3)
    assert graph.ByteSize() < 8 * np.prod(model.pipeline_[-1].support_vectors_.shape) / 2


def test_reasons_name_the_shop(fitted, duelsvm):
    model, _, _, new, _ = fitted
    assert reasons(model, new[:50]).abs().mean().idxmax() == "shop"
    save(model, "m.npz")
    new[5:25].dropna().to_csv("new.csv", index=False)
    duelsvm("predict m.npz new.csv --keep shop --reasons 3 -o out.csv")
    by_shop = pd.read_csv("out.csv").query("reason_1 == 'shop'")
    assert len(by_shop) >= 5  # Those of the typical shop's class have other reasons.
    assert by_shop["value_1"].tolist() == by_shop["shop"].tolist()
    explained = duelsvm(f"inspect m.npz --explain new.csv --row {by_shop.index[0] + 1}").out
    assert f"{by_shop['shop'].iloc[0]} (typically" in explained


def test_the_command_refits_plots_and_reports(duelsvm):
    (frame, y), (new, new_y) = shops(1000), shops(300, seed=1)
    frame.assign(label=y).to_csv("shops.csv", index=False)
    said = duelsvm("train shops.csv --test-size 0.2 --plot warps.png --report report.html")
    assert "shop   category of 90" in said.out
    assert load("model.npz").score(new, new_y) > 0.72
