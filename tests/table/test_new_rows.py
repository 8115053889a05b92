"""A row's answer depends on its own values, and on what training saw."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from exports import run_onnx
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

from duelsvm import SVC, AutoClassifier, TableEncoder, load, save
from duelsvm.export import to_libsvm, to_onnx
from duelsvm.models.table_model import with_encoder
from duelsvm.search.auto_search import layout_of
from duelsvm.table.encoder import AutoEncoder
from duelsvm.table.scalers import learn_scaling
from duelsvm.table.sparse import SparseEncoder
from duelsvm.table.unfamiliar import UnfamiliarDataWarning, expecting_unfamiliar_rows
from duelsvm.table.unused import without_unused
from duelsvm.table.warp import Warp, by_range, first_curves

IRIS, SPECIES = load_iris(return_X_y=True)


def mixed_table(seed: int, n_rows: int, towns: list[str]) -> pd.DataFrame:
    """Text, dates, units, gaps, codes, bools and ticks."""
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 365, n_rows), "D")
    return pd.DataFrame(
        {
            "town": rng.choice(np.array(towns, object), n_rows),
            "region": rng.choice(["EU", "NA", "SA"], n_rows),
            "joined": days,
            "signed": days[::-1].strftime("%d/%m/%Y"),
            "term": [f"{months} months" for months in rng.integers(3, 60, n_rows)],
            "share": [f"{percent}%" for percent in rng.integers(2, 99, n_rows)],
            "mass": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows).round(3)),
            "postcode": rng.choice(["01067", "04109", "80331"], n_rows),
            "member": rng.random(n_rows) < 0.5,
            "ticked": rng.choice(np.array(["x", None]), n_rows),
        }
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [TableEncoder, AutoEncoder])
def test_an_answer_depends_on_neither_the_batch_nor_the_container(kind, seed, duelsvm):
    rng = np.random.default_rng(seed)
    old = mixed_table(seed, 80, ["Bern", "Genf", "Chur", None])
    # Random labels make the answers turn on every column.
    model = with_encoder(kind(), SVC(C=10, gamma=1)).fit(old, rng.choice(list("abcd"), 80))
    assert model[0].columns_ == old.columns.tolist()
    assert set(model[0].numbers_) == {"joined", "signed", "term", "share", "mass"}
    new = mixed_table(seed + 10, 24, ["Bern", "BERN", "Genf", "genf", "Chur", None])
    expected = model[0].transform(new)

    batches = [*np.array_split(rng.permutation(24), 3), *np.arange(8)[:, None]]
    for batch in batches:
        np.testing.assert_array_equal(model[0].transform(new.iloc[batch]), expected[batch])

    new.to_csv("new.csv", index=False)
    new.to_excel("new.xlsx", index=False)
    new.to_parquet("new.parquet")
    frames = [
        pl.from_pandas(new),
        pl.read_csv("new.csv"),
        pd.read_csv("new.csv"),  # It makes NA a gap, and 01067 a number.
        pd.read_excel("new.xlsx"),
        new.astype({"member": int}),
    ]
    save(model, "model.npz")
    for frame in frames:
        np.testing.assert_array_equal(load("model.npz")[0].transform(frame), expected)
    for name in ("new.csv", "new.xlsx", "new.parquet"):
        outcome = duelsvm(f"predict model.npz {name}")
        assert outcome.lines[1:] == model.predict(new).tolist()
        assert "never saw" not in outcome.err


def test_a_category_is_matched_by_value_only_where_one_fits():
    encoder = TableEncoder("none", text=["plan"]).fit(pd.DataFrame({"plan": ["2", "7", "7.00"]}))
    with pytest.warns(UnfamiliarDataWarning, match="'7.0'"):
        features = encoder.transform(pd.DataFrame({"plan": ["2.0", "7", "7.0"]}))
    assert encoder.categories_ == {"plan": ["2", "7", "7.00"]}
    assert features.tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 0]]


def test_a_date_stops_at_the_ends_of_training():
    days = pd.Series(pd.date_range("2023-01-01", periods=150)).sample(frac=1, random_state=0)
    frame = pd.DataFrame(IRIS).add_prefix("x").assign(day=days.to_numpy())
    model = make_pipeline(TableEncoder(use=["day"]), SVC(gamma=1)).fit(frame, SPECIES)
    later = frame.assign(day=pd.Timestamp("2031-01-01"))
    np.testing.assert_allclose(model[0].transform(later)[:, -1], 1)
    assert model.score(later, SPECIES) > 0.9
    rows = np.column_stack([IRIS, np.full(150, 22280.0)])
    assert (run_onnx(to_onnx(model, dtype=float), rows)[0] == model.predict(later)).all()


@pytest.mark.parametrize("kind", [TableEncoder, SparseEncoder])
@pytest.mark.parametrize("scale", ["minmax", "standard"])
def test_a_stray_row_squeezes_no_column(kind, scale, tmp_path):
    X = IRIS.copy()
    X[7] = -999999
    model = with_encoder(kind(scale), SVC()).fit(X, SPECIES)
    assert model.score(IRIS, SPECIES) > 0.95
    save(model, tmp_path / "model.npz")
    for copy in (load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert np.abs(copy[0].encode_matrix(X)).max() < 10
    assert (run_onnx(to_onnx(model, dtype=float), X)[0] == model.predict(X)).all()
    with pytest.raises(ValueError, match="svm-scale cannot stop"):
        to_libsvm(model, tmp_path / "model")


def test_a_stray_row_does_not_spoil_the_automatic_model():
    X = IRIS.copy()
    X[7] = -999999
    model = AutoClassifier().fit(X[1::2], SPECIES[1::2])
    assert model.score(IRIS[::2], SPECIES[::2]) > 0.9
    assert (run_onnx(to_onnx(model, dtype=float), X)[0] == model.predict(X)).all()


def test_a_model_of_prose_answers_no_rows_with_nothing():
    frame = pd.DataFrame({"review": ["very good", "very bad"] * 10})
    model = with_encoder(TableEncoder(words=["review"]), SVC(probability=True))
    model.fit(frame, ["yes", "no"] * 10)
    assert model.predict(frame[:0]).shape == (0,)
    assert model.predict_proba(frame[:0]).shape == (0, 2)
    assert model.decision_function(frame[:0]).shape == (0,)


def test_skewed_sparse_and_two_humped_columns_are_scaled_by_their_whole_range():
    rng = np.random.default_rng(0)
    humps = rng.normal(size=1000) + (np.arange(1000) < 150) * rng.normal(5000, 100, 1000)
    mostly_zero = np.r_[np.zeros(996), 1, 2, 3, 255]
    X = np.column_stack([rng.lognormal(0, 2, 1000), humps, mostly_zero])
    np.testing.assert_allclose(learn_scaling(X, "minmax").factor, 2 / np.ptp(X, axis=0))


@pytest.mark.parametrize(
    "model",
    [
        AutoClassifier(SVC()),
        make_pipeline(TableEncoder("minmax"), SVC()),
        make_pipeline(TableEncoder("standard"), SVC()),
    ],
)
def test_the_largest_floats_train(model):
    X = pd.DataFrame({"x": [-1.7e308, 1.7e308, 1.6e308, -1.5e308] * 4})
    assert model.fit(X, X["x"] > 0).score(X, X["x"] > 0) == 1


@pytest.mark.parametrize(
    ("texts", "term"),
    [
        (["कमरा मिला", "कमरा मैला"], "मैला"),
        (["房间很干净", "房间太脏了"], "干净"),
        (["ห้องสะอาด", "ห้องสกปรก"], "สะ"),
        (["the room 👍🏽", "the room👎"], "👎"),
        (["Très bien", "tres mal"], "tres bien"),
    ],
)
def test_prose_of_any_script_has_its_terms(texts, term):
    frame = pd.DataFrame({"review": texts * 2})
    encoder = TableEncoder(words=["review"]).fit(frame)
    terms = encoder.words_["review"]
    assert np.count_nonzero(encoder.transform(frame).toarray()[:, terms.index(term)]) == 2
    assert encoder.transform(frame[:0]).shape == (0, len(terms))


def colours(*counts: tuple[object, int]) -> pd.DataFrame:
    return pd.DataFrame({"colour": [value for value, count in counts for _ in range(count)]})


def test_a_mostly_unseen_column_is_an_error_but_for_a_handful_or_a_fold():
    encoder = TableEncoder().fit(colours(("red", 30), ("blue", 30)))
    new = colours(("rot", 20), ("blau", 10), ("red", 10))
    with pytest.raises(ValueError, match=r"column 'colour' .* 30 of 40 row\(s\) \(75%\).*'rot'"):
        encoder.transform(new)
    with pytest.warns(UnfamiliarDataWarning, match="5 of 5"):
        encoder.transform(new[:5])
    with expecting_unfamiliar_rows():
        assert len(encoder.transform(new)) == 40

    by_colour = colours(("red", 20), ("blue", 20), ("green", 20))
    model = make_pipeline(TableEncoder(), SVC())
    with pytest.warns(UnfamiliarDataWarning):
        cross_val_score(model, by_colour, [0, 1] * 30, cv=KFold(3), error_score="raise")


def test_a_column_of_rare_values_may_be_all_new():
    old = colours(("red", 10), *((f"shade{chr(97 + k)}", 1) for k in range(20)))
    encoder = TableEncoder(use=["colour"]).fit(old)
    with pytest.warns(UnfamiliarDataWarning, match="100%"):
        encoder.transform(colours(("mauve", 50)))


def test_only_new_gaps_are_reported():
    old = pd.DataFrame({"full": [1.5, 2.5] * 20, "patchy": [1.5, 2.5, 2.0, None] * 10})
    encoder = TableEncoder().fit(old)
    with warnings.catch_warnings(record=True, action="always") as caught:
        encoder.transform(old.assign(full=old["patchy"]))
    [message] = [str(it.message) for it in caught]
    assert "'full' is empty in 10 of 40 row(s) (25%)" in message


def test_a_model_keeps_no_value_of_a_column_of_no_importance(tmp_path):
    people = [f"{chr(97 + k)}@example.org" for k in range(25)] * 6
    frame = pd.DataFrame({"mail": people, "x": IRIS[:, 2], "note": ["so good", "so bad"] * 75})
    encoder = AutoEncoder("none", words=["note"])
    X = encoder.fit_transform(frame)
    warp = Warp.of(first_curves(X, layout_of(X, encoder), by_range), X.shape[1])
    expected = warp.transform(X).toarray()[:, np.r_[0, 26 : X.shape[1]]]
    X, warp = without_unused(encoder, warp, X, {"mail": 0.0, "x": 0.9, "note": 0.1})
    np.testing.assert_array_equal(warp.transform(X).toarray(), expected)

    model = with_encoder(encoder, SVC().fit(warp.transform(X), SPECIES), warp)
    assert b"example.org" not in pickle.dumps(model)
    save(model, tmp_path / "model.npz")
    assert load(tmp_path / "model.npz").score(frame[["x", "note"]], SPECIES) > 0.8


@pytest.mark.parametrize("places", [[0, 1], [1, 2], [3, 0, 2]])
def test_columns_may_be_named_by_whole_numbers(places):
    frame = pd.DataFrame(IRIS, columns=[10, 25, 30, 40])
    columns = make_column_transformer((TableEncoder(), places)).set_output(transform="pandas")
    assert columns.fit_transform(frame).shape == (150, len(places))
    np.testing.assert_array_equal(
        columns.transform(frame), TableEncoder().fit_transform(IRIS[:, places])
    )


def test_the_automatic_model_ignores_the_configured_output():
    frame = pd.DataFrame(IRIS[::3]).add_prefix("x")
    with config_context(transform_output="pandas"):
        model = AutoClassifier(SVC()).fit(frame, SPECIES[::3])
        assert model.score(frame, SPECIES[::3]) > 0.9
