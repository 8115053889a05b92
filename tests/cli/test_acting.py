"""Costs, reasons, intervals and reports, as the commands give them."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import blobs, loans
from sklearn import metrics

from duelsvm import SVC, load, reasons, report
from duelsvm.export import to_libsvm

QUICK = "-C 1 --gamma 0.5"


def write(seed=0, name="t.csv"):
    frame, _ = loans(400, seed)
    risk = (
        2 * (frame["job"] == "part")
        - frame["years"] / 10
        + np.random.default_rng(seed).normal(size=400)
    )
    y = np.where(risk > 0, "bad", "good")
    frame.assign(label=y).to_csv(name, index=False)
    return frame, y


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
@pytest.mark.parametrize("options", ["", "--cell-size 200", "--reject-rate 0", "--max-vectors 20"])
def test_costs_move_the_answers_and_not_the_probabilities(duelsvm, options):
    write()
    new, y = write(1, "new.csv")
    duelsvm(f"train t.csv {QUICK} {options} --probability -o plain.npz")
    duelsvm(f"train t.csv {QUICK} {options} --cost bad=5 -o trained.npz")
    assert "bad 5" in duelsvm("update plain.npz --cost bad=5 -o updated.npz").out
    shares = load("plain.npz").predict_proba(new)
    expected = np.where(5 * shares[:, 0] > shares[:, 1], "bad", "good")
    assert (expected != load("plain.npz").predict(new)).any()
    for model in map(load, ["trained.npz", "updated.npz"]):
        np.testing.assert_array_equal(model.predict_proba(new), shares)
        np.testing.assert_array_equal(model.predict(new), expected)
    scores = json.loads(duelsvm("evaluate trained.npz new.csv --json").out)
    assert scores["cost"] == pytest.approx(np.mean((expected != y) * np.where(y == "bad", 5, 1)))
    assert scores["cost_baseline"] == pytest.approx(
        min(5 * np.mean(y == "bad"), np.mean(y == "good"))
    )


@pytest.mark.parametrize("options", ["", "--auto"])
def test_costs_guide_the_tuning(duelsvm, options):
    write()
    summary = json.loads(
        duelsvm(f"train t.csv --no-auto --cost bad=5 --test-size .3 --json {options}").out
    )
    assert summary["scoring"] == "neg_mean_cost"
    assert summary["cv_baseline"] < summary["cv_score"] < 0
    assert summary["test_interval"][0] < summary["test_score"] < summary["test_interval"][1]


def test_bad_costs(duelsvm):
    write()
    duelsvm("train t.csv --cost awful=5", fails_with="the classes are")
    duelsvm("train t.csv --cost bad=-1", fails_with="above 0")
    duelsvm(f"train t.csv {QUICK}")
    duelsvm("update model.npz --cost bad=5 -o new.npz", fails_with="need probabilities")
    with pytest.raises(ValueError, match="with costs"):
        to_libsvm(SVC(probability=True).fit(*blobs()[:2]).with_costs({0: 2}))


def test_evaluate_gives_scikit_learns_scores(duelsvm):
    write()
    new, y = write(1, "new.csv")
    duelsvm(f"train t.csv {QUICK} --probability")
    model, asked = load("model.npz"), "--scoring f1 --scoring matthews_corrcoef --scoring roc_auc"
    scores, shares = (
        json.loads(duelsvm(f"evaluate model.npz new.csv {asked} --json").out),
        model.predict_proba(new),
    )
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(y, shares))
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(y, shares[:, 1]))
    assert scores["scores"] == pytest.approx(
        {
            "f1": metrics.f1_score(y, model.predict(new), pos_label="bad"),
            "matthews_corrcoef": metrics.matthews_corrcoef(y, model.predict(new)),
            "roc_auc": metrics.roc_auc_score(y, model.decision_function(new)),
        }
    )
    assert duelsvm(f"evaluate model.npz new.csv {asked}").out.count("95% interval") == 8


def test_groups_widen_the_interval(duelsvm):
    frame, y = write()
    table = frame.assign(person=np.arange(400), label=y)
    table.to_csv("t.csv", index=False)
    duelsvm(f"train t.csv {QUICK} --groups person")
    frame, y = write(1, "new.csv")
    table = frame.assign(person=np.arange(400), label=y)
    widths = []
    for rows in table, table[:40].loc[np.repeat(np.arange(40), 10)]:
        rows.to_csv("new.csv", index=False)
        widths.append(
            np.ptp(
                json.loads(duelsvm("evaluate model.npz new.csv --json").out)["intervals"][
                    "accuracy"
                ]
            )
        )
    assert widths[1] > 2 * widths[0]


def test_noise_gets_the_advice_and_a_sober_nested_score(duelsvm):
    X = np.random.default_rng(0).normal(size=(40, 100))
    pd.DataFrame(X).add_prefix("x").assign(label=np.arange(40) % 2).to_csv("t.csv", index=False)
    out = duelsvm("train t.csv --no-auto").out
    assert "no better than" in out
    assert "--nested" in out
    summary = json.loads(duelsvm("train t.csv --no-auto --nested --json").out)
    assert summary["nested_interval"][0] < 0.5
    assert "no better than" in summary["advice"]


def test_predict_gives_the_leading_reasons(duelsvm):
    frame, _ = write()
    duelsvm(f"train t.csv {QUICK}")
    duelsvm("predict model.npz t.csv --reasons 2 -o p.csv")
    found, shares = pd.read_csv("p.csv", dtype={"value_1": str}), reasons(load("model.npz"), frame)
    for row in np.flatnonzero(shares.max(axis=1) > 0)[:40]:
        name = shares.iloc[row].idxmax()
        assert (found["reason_1"][row], found["share_1"][row]) == (
            name,
            pytest.approx(shares[name][row]),
        )
        assert found["value_1"][row] == str(frame[name][row]).removesuffix(".0")
    assert "typically" in duelsvm("inspect model.npz --explain t.csv --row 2").out


HOSTILE = "<script>alert(1)</script>$^$"


def page_of(path):
    page = Path(path).read_text("utf-8")
    assert "<script" not in page
    assert all(address.startswith("data:") for address in re.findall(r'(?:src|href)="(.*?)"', page))
    return page


def test_the_report_says_which_rows_and_keeps_names_as_text(duelsvm):
    frame, y = write()
    frame.rename(columns={"job": HOSTILE}).assign(label=np.where(y == "bad", HOSTILE, y)).to_csv(
        "t.csv", index=False
    )
    summary = json.loads(duelsvm(f"train t.csv {QUICK} --test-size .25 --report a.html --json").out)
    assert f"<b>{summary['test_score']:.1%}</b>" in page_of("a.html")
    assert "held out before any tuning" in page_of("a.html")
    assert "&lt;script&gt;" in page_of("a.html")
    duelsvm(f"train t.csv {QUICK} --report b.html --cost good=2")
    assert "out-of-fold" in page_of("b.html")
    duelsvm("evaluate model.npz t.csv --report c.html --scoring f1_macro")
    assert "duelsvm evaluate model.npz t.csv --scoring f1_macro" in page_of("c.html")


def test_a_report_in_python_on_many_classes_without_probabilities(tmp_path):
    X, y, new = blobs(600, 30)
    report(model := SVC().fit(X, y), new, y, tmp_path / "r.html")
    assert f"<b>{model.score(new, y):.1%}</b>" in page_of(tmp_path / "r.html")
    assert "25 hardest of the 30" in page_of(tmp_path / "r.html")
