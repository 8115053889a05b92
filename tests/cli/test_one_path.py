"""`train` runs the classes that Python offers, so the two give one model."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import blobs, loans, reviews
from sklearn.model_selection import TimeSeriesSplit

from duelsvm import SVC, AutoClassifier, OpenSetClassifier, TableEncoder, load, save


@pytest.mark.parametrize("table", [loans, reviews])
def test_with_no_flags_the_command_fits_an_auto_classifier(table, duelsvm, monkeypatch):
    frame, y = table()
    frame.assign(label=y).to_csv("t.csv", index=False)
    fitted, fit = [], AutoClassifier.fit
    monkeypatch.setattr(
        AutoClassifier, "fit", lambda *args, **more: fitted.append(1) or fit(*args, **more)
    )
    duelsvm("train t.csv")
    assert len(fitted) == 1
    expected = AutoClassifier().fit(frame, y).predict_proba(frame)
    np.testing.assert_array_equal(load("model.npz").predict_proba(frame), expected)


@pytest.mark.parametrize(
    "flags", ["--no-auto", "-C 2", "--gamma 1", "--kernel poly", "--scale none"]
)
def test_libsvms_recipe_is_asked_for_or_implied(flags, duelsvm):
    duelsvm(f"train sklearn:iris {flags}")
    assert list(load("model.npz").named_steps) == ["encoder", "classifier"]


def test_what_the_flags_say_of_columns_the_encoder_can_say(duelsvm):
    frame, y = loans()
    frame["years"] = frame["years"].mask(frame["years"] == 3, -1)
    frame["zone"] = np.arange(len(y)) % 3
    frame["note"] = np.where(y == "bad", "late again", "on time")
    frame["loan_id"] = np.arange(len(y)) * 7
    frame["signed"] = [f"{1 + k % 28:02}/03/2021" for k in range(len(y))]
    frame.assign(label=y).to_csv("t.csv", index=False)
    flags = "--text zone --words note --use loan_id --missing -1 --date-format %d/%m/%Y"
    columns = json.loads(duelsvm(f"train t.csv {flags} --json").out)["columns"]
    kinds = [columns[name] for name in ("zone", "note", "loan_id", "signed")]
    assert kinds == ["category of 3", "words", "number", "date"]

    encoder = TableEncoder(
        missing=["-1"], date_format="%d/%m/%Y", text=["zone"], words=["note"], use=["loan_id"]
    )
    expected = AutoClassifier(encoder=encoder).fit(frame, y).predict_proba(frame)
    np.testing.assert_array_equal(load("model.npz").predict_proba(frame), expected)
    assert not hasattr(encoder, "columns_")


def test_row_names_that_pandas_wrote_are_left_out_by_both(duelsvm):
    frame, y = loans()
    frame.assign(label=y).sort_values("label").reset_index(drop=True).to_csv("t.csv")
    duelsvm("train t.csv")
    table = pd.read_csv("t.csv")
    labels = table.pop("label")
    with pytest.warns(UserWarning, match="'Unnamed: 0': row names"):
        model = AutoClassifier().fit(table, labels)
    assert model.feature_importances_[0] == 0
    np.testing.assert_array_equal(
        load("model.npz").predict_proba(table), model.predict_proba(table)
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
def test_an_automatic_open_set_is_right_to_refuse_strangers():
    X, y, _ = blobs(200, 4, spread=0.2)
    model = AutoClassifier(OpenSetClassifier(SVC(), 0.1)).fit(X[y < 3], y[y < 3])
    is_refused = ~np.isin(model.predict(X[y == 3]), [0, 1, 2])
    assert model.score(X[y == 3], y[y == 3]) == is_refused.mean() > 0.5
    assert model.score_samples(X[y == 3]).mean() < model.score_samples(X[y < 3]).mean()
    assert not hasattr(AutoClassifier(), "score_samples")


def test_a_model_that_was_validated_on_later_rows_can_be_saved(tmp_path):
    X, y, fresh = blobs(120, 2)
    model = AutoClassifier(cv=TimeSeriesSplit(3)).fit(X, y)
    save(model, tmp_path / "model.npz")
    assert (load(tmp_path / "model.npz").predict(fresh) == model.predict(fresh)).all()
