"""After the first model: ranked lists, sets, suspect labels, and training again."""

import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import loans, reviews, sparse_blobs
from sklearn.datasets import dump_svmlight_file

from duelsvm import AutoClassifier, load, reasons, report, save
from duelsvm.formats import streaming, tables

RELEASED = Path(__file__).parents[1] / "released"


def write(name, n_rows=300, seed=0, **how):
    frame, y = loans(n_rows, seed)
    frame.assign(label=y).to_csv(name, index=False, **how)
    return frame, y


def read(text):
    return pd.read_csv(io.StringIO(text))


def assert_same_files(first, second):
    with np.load(first) as one, np.load(second) as other:
        assert one.files == other.files
        for name in set(one.files) - {"model"}:
            np.testing.assert_array_equal(one[name], other[name])
        documents = [json.loads(it["model"].tobytes()) for it in (one, other)]
    origins = [document.pop("origin") for document in documents]
    assert documents[0] == documents[1]
    return origins


@pytest.mark.parametrize("flags", ["--cost bad=5 --test-size 0.25", "--no-auto --nested"])
def test_the_summary_is_what_train_printed(flags, duelsvm):
    write("t.csv")
    printed = duelsvm(f"train t.csv {flags}").out
    expected = re.sub(r"Saved .*\n", "", printed)
    assert load("model.npz").summary() + "\n" == duelsvm("inspect model.npz").out == expected
    assert f"Options   {flags.removesuffix(' --nested')}".split()[1] in expected


# Ranked lists and sets


def test_a_ranked_list_has_lines_and_reasons_toward_its_class(duelsvm, monkeypatch):
    write("t.csv")
    duelsvm("train t.csv")
    frame, _ = loans(70, seed=1)
    Path("new.csv").write_text("Applicants in May\n" + frame.to_csv(index=False), newline="")
    monkeypatch.setattr(tables, "CHUNK_FIELDS", 100)
    monkeypatch.setattr(streaming, "RANKED_AT_ONCE", 30)
    ranked = read(duelsvm("predict model.npz new.csv --rank BAD --keep years").out)
    assert list(ranked)[:5] == ["line", "prediction", "years", "p_bad", "reason_1"]

    model = load("model.npz")
    chances = model.predict_proba(frame)[:, 0]
    order = np.argsort(-chances, kind="stable")
    np.testing.assert_array_equal(ranked["line"], order + 3)
    np.testing.assert_allclose(ranked["p_bad"], chances[order])
    np.testing.assert_array_equal(ranked["years"], frame["years"][order])
    toward = reasons(model, frame, toward="bad").max(axis=1).clip(0)
    np.testing.assert_allclose(ranked["share_1"].fillna(0), toward[order])
    assert ranked["reason_1"][ranked["prediction"] == "good"].notna().any()

    bare = read(duelsvm("predict model.npz new.csv --rank bad --reasons 0 --proba").out)
    assert list(bare) == ["line", "prediction", "p_bad", "p_good"]
    duelsvm("predict model.npz new.csv --rank ugly", fails_with="not one of the model's classes")


def test_sets_are_listed_and_evaluated(duelsvm):
    write("t.csv")
    duelsvm("train t.csv --test-size 0.2")
    frame, y = write("new.csv", 500, seed=1)
    model = load("model.npz")
    listed = read(duelsvm("predict model.npz new.csv --sets 0.97").out)
    expected = model.predict_set(frame, 0.97)
    assert [sorted(it.split("; ")) for it in listed["set"]] == [
        model.classes_[it].tolist() for it in expected
    ]
    assert (listed["set"].str.split(";").str[0] == listed["prediction"]).all()
    assert set(listed["set_size"]) == {1, 2}

    results = json.loads(duelsvm("evaluate model.npz new.csv --json").out)
    usual = model.predict_set(frame)
    assert results["set_coverage"] == pytest.approx(usual[y[:, None] == model.classes_].mean())
    assert results["set_size"] == pytest.approx(usual.sum(axis=1).mean())
    assert "90% sets" in duelsvm("evaluate model.npz new.csv").out


def test_what_a_plain_model_cannot_do_is_refused(duelsvm):
    duelsvm("train sklearn:iris -C 1 --gamma 1")
    duelsvm("predict model.npz sklearn:iris --rank setosa", fails_with="no probabilities")
    duelsvm("predict model.npz sklearn:iris --sets 0.9", fails_with="need an automatic model")
    duelsvm("train sklearn:iris -C 1 --out-of-fold o.csv", fails_with="needs the automatic model")


def test_the_reports_gains_are_those_of_the_sorted_rows(tmp_path):
    model = AutoClassifier().fit(*loans())
    frame, y = loans(1000, seed=1)
    report(model, frame, y, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    rarer = pd.Series(y).value_counts().idxmin()
    is_hit = y[np.argsort(-model.predict_proba(frame)[:, model.classes_ == rarer].ravel())] == rarer
    for part, n_rows in {"tenth": 100, "fifth": 200, "half": 500}.items():
        found = re.search(rf"the top {part}</th><td>(\d+)%</td><td>(\d+)%", page).groups()
        expected = 100 * is_hit[:n_rows].sum() / np.array([is_hit.sum(), n_rows])
        np.testing.assert_allclose(np.array(found, float), expected, atol=1)


# Suspect labels


@pytest.mark.parametrize("flags", ["", "--test-size 0.3"])
def test_wrong_labels_come_first_with_their_lines(flags, duelsvm):
    rng = np.random.default_rng(0)
    numbers = rng.integers(3, size=200)
    table = pd.DataFrame(rng.normal(numbers[:, None] * 4, size=(200, 3))).add_prefix("x")
    numbers[[5, 60, 170]] = (numbers[[5, 60, 170]] + 1) % 3
    table["label"] = np.array(["=a", "b", "c"])[numbers]
    table.loc[2, "label"] = None
    table.to_csv("t.csv", index=False)
    duelsvm(f"train t.csv --out-of-fold rows.csv {flags}")
    rows = pd.read_csv("rows.csv")
    assert list(rows) == ["line", "label", "probability", "likeliest", "p_=a", "p_b", "p_c"]
    assert sorted(rows["line"][:3]) == [7, 62, 172]
    assert sorted(rows["line"]) == [2, 3, *range(5, 202)]
    assert rows["probability"].is_monotonic_increasing
    assert set(rows["label"]) == set(rows["likeliest"]) == {"'=a", "b", "c"}
    duelsvm("train t.csv --out-of-fold t.csv", fails_with="would overwrite t.csv")


# Several files


def test_several_files_give_the_model_of_one(duelsvm):
    frame, y = write("all.csv")
    table = frame.assign(label=y)
    table[:100].to_csv("a.csv", index=False)
    table[100:200].iloc[:, ::-1].rename(columns=str.upper).to_csv(
        "b.csv", index=False, sep=";", decimal=","
    )
    table[200:].to_parquet("c.parquet", index=False)
    duelsvm("train all.csv -o one.npz")
    duelsvm("train a.csv b.csv c.parquet -o three.npz --out-of-fold rows.csv")
    _, origin = assert_same_files("one.npz", "three.npz")
    assert origin["source"] == "a.csv, b.csv, c.parquet"
    rows = pd.read_csv("rows.csv").query("file == 'b.csv'").sort_values("line or row")
    assert rows["line or row"].tolist() == list(range(2, 102))
    assert rows["label"].tolist() == y[100:200].tolist()


def test_several_files_in_libsvms_format(duelsvm):
    X, y, _ = sparse_blobs()
    for name, rows in {"all": slice(None), "a": slice(50), "b": slice(50, None)}.items():
        dump_svmlight_file(X[rows].toarray(), y[rows], name, zero_based=False)
    duelsvm("train all -o one.npz")
    duelsvm("train a b -o two.npz")
    assert_same_files("one.npz", "two.npz")
    ranked = read(duelsvm("predict two.npz b --rank 1 --reasons 0").out)
    assert sorted(ranked["row"]) == list(range(1, len(y) - 49))


def test_files_that_do_not_match_are_refused_by_name(duelsvm):
    frame, y = write("a.csv")
    table = frame.assign(label=y)
    table.drop(columns="home").to_csv("less.csv", index=False)
    table.assign(note=1).to_csv("more.csv", index=False)
    table.assign(income=frame["income"].mask(frame.index == 3, np.inf)).to_csv(
        "bad.csv", index=False
    )
    table.assign(years="1.5 kg").to_csv("point.csv", index=False)
    table.assign(years="1,5 kg").to_csv("comma.csv", index=False, sep=";", decimal=",")
    duelsvm(
        "train a.csv less.csv", fails_with="less.csv: it lacks the first file's column(s) 'home'"
    )
    duelsvm(
        "train a.csv more.csv", fails_with="more.csv: the first file lacks its column(s) 'note'"
    )
    duelsvm("train a.csv bad.csv", fails_with="line 5 of bad.csv, column 'income'")
    duelsvm("train point.csv comma.csv", fails_with="decimal commas")
    table.to_csv("bare.csv", index=False, header=False)
    duelsvm("train a.csv bare.csv", fails_with="bare.csv: only one of it and the first file has a")
    duelsvm("train a.csv a.csv", fails_with="a.csv is named twice")


# Training again


def write_visits(name, seed, first_shop=0):
    frame, y = reviews(300, seed)
    frame["price"] = frame["price"].mask(frame["price"] < 0.1, -999)
    frame["shop"] = first_shop + np.arange(300) // 3
    frame.assign(label=y).to_csv(name, index=False)


@pytest.mark.parametrize(
    ("make", "flags"),
    [
        (write, "--cost bad=5.1234567 --test-size 0.25 --report r.html"),
        (write, "-C 2 --kernel poly --no-break-ties --drop home --seed 3 --report r.html"),
        (write_visits, "--groups shop --words review --missing -999 --scoring roc_auc --cv 3"),
    ],
)
def test_like_gives_the_model_of_the_same_flags(make, flags, duelsvm):
    make("old.csv", seed=0)
    make("new.csv", seed=1)
    duelsvm(f"train old.csv {flags} -o old.npz")
    duelsvm(f"train new.csv {flags} -o typed.npz")
    Path("r.html").unlink(missing_ok=True)
    duelsvm("train new.csv --like old.npz -o like.npz")
    typed, like = assert_same_files("typed.npz", "like.npz")
    assert (typed["flags"], typed["quantiles"]) == (like["flags"], like["quantiles"])
    assert not Path("r.html").exists()


def test_flags_overrule_the_models_options(duelsvm):
    write("t.csv")
    duelsvm("train t.csv -C 2 --drop home --groups years --cv 3 --probability -o first.npz")
    duelsvm("update first.npz --cost bad=4 -o old.npz")
    table = pd.read_csv("t.csv")
    table.iloc[:, ::-1].to_csv("turned.csv", index=False)
    outcome = duelsvm("train turned.csv --like old.npz --auto --drop job --time years")
    assert "--auto --drop job --probability --cost bad=4 --time years --cv 3\n" in outcome.out
    assert "in 'label'" in outcome.out
    assert re.findall(r"overrule its (\S+)\.", outcome.err) == ["--drop", "--groups", "-C"]
    duelsvm("train t.csv --like old.npz -o old.npz", fails_with="would overwrite old.npz")


def test_a_separator_that_no_longer_fits_is_named(duelsvm):
    write("old.csv", sep=";")
    write("new.csv")
    duelsvm("train old.csv --sep ; -C 1 --gamma 1 -o old.npz")
    duelsvm("train new.csv --like old.npz", fails_with="It has only one, so check --sep.")


def test_a_model_with_no_options_gets_a_clear_message(duelsvm):
    save(AutoClassifier().fit(*write("t.csv")), "python.npz")
    shutil.copy(RELEASED / "0.3.0" / "auto.npz", "earlier.npz")
    for name in ("python.npz", "earlier.npz"):
        duelsvm(f"train t.csv --like {name}", fails_with=f"{name} does not record the options")


def test_a_model_file_cannot_name_an_output(duelsvm):
    write("t.csv")
    duelsvm("train t.csv -C 1 --gamma 1 -o old.npz")
    model = load("old.npz")
    model[-1]._origin["flags"] += ["--report", "r.html", "-o", "other.npz"]
    save(model, "old.npz")
    duelsvm("train t.csv --like old.npz")
    assert sorted(it.name for it in Path().iterdir()) == ["model.npz", "old.npz", "t.csv"]


def test_the_old_model_is_scored_only_on_rows_that_it_never_saw(duelsvm):
    """It memorises random labels, so that any row that it saw would raise its score."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((1200, 4)).round(3)).add_prefix("x")
    table["label"] = rng.choice(["no", "yes"], 1200)
    table[:600].to_csv("old.csv", index=False)
    table["label"] = table["label"].str.upper()
    table.sample(frac=1, random_state=0).to_csv("both.csv", index=False, sep=";", decimal=",")
    duelsvm("train old.csv -C 100 --gamma 100 -o old.npz")
    found = json.loads(duelsvm("train both.csv --like old.npz --test-size 0.5 --json").out)
    assert 240 < found["old_model"]["rows"] < 300
    assert found["old_model"]["score"] == pytest.approx(0.5, abs=0.07)

    printed = duelsvm("train old.csv --like old.npz --test-size 0.5 -o again.npz").out
    assert "cannot be compared with this one: only 0 of the test rows are surely new" in printed
    printed = duelsvm("train both.csv --like old.npz --test-size 0.5 --drop x0").out
    assert re.search("cannot be compared with this one: .*'x0'", printed)


def test_the_old_models_groups_are_not_new_to_it(duelsvm):
    write_visits("old.csv", seed=0)
    write_visits("same_shops.csv", seed=1)
    write_visits("new_shops.csv", seed=1, first_shop=100)
    duelsvm("train old.csv --groups shop --test-size 0.3 -o old.npz")
    assert "only 0 of the test" in duelsvm("train same_shops.csv --like old.npz -o a.npz").out
    printed = duelsvm("train old.csv new_shops.csv --like old.npz -o b.npz").out
    assert re.search(r"Old model +on \d+ test rows that neither .*% .* for old.npz, and", printed)


def test_an_old_model_without_groups_is_not_compared_by_them(duelsvm):
    write_visits("old.csv", seed=0)
    write_visits("new.csv", seed=1)
    duelsvm("train old.csv --drop shop -o old.npz")
    printed = duelsvm("train new.csv --like old.npz --groups shop --test-size 0.3").out
    assert "it was trained without groups" in printed


def test_numbered_columns_keep_their_names(duelsvm):
    write("t.csv")
    pd.read_csv("t.csv").iloc[:, ::-1].to_csv("turned.csv", index=False)
    duelsvm("train t.csv --target 5 --drop 1,4 -o old.npz")
    assert (
        "--target label --drop income --drop home\n"
        in duelsvm("train turned.csv --like old.npz").out
    )


def test_files_with_counters_lists_and_a_word_among_decimal_commas(duelsvm):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": np.r_[1:41, 1:81], "x": rng.uniform(1, 9, 120).round(3)})
    table["label"] = np.where(table["x"] > 5, "high", "low")
    table.loc[50, "x"] = np.nan
    for name, part in {"a": table[:40], "b": table[40:], "all": table}.items():
        part.to_csv(f"{name}.csv", index=False, sep=";", decimal=",", na_rep="k.A.")
        part.assign(x=[[1.0, it] for it in rng.random(len(part))]).to_parquet(f"{name}.parquet")
    flags = "--decimal , --missing k.A."
    duelsvm(f"train all.csv {flags} --drop id -o one.npz")
    assert "counts the rows of each file" in duelsvm(f"train a.csv b.csv {flags} -o two.npz").out
    one, two = (
        duelsvm(f"predict {it}.npz a.csv {flags[:11]} --proba").out for it in ("one", "two")
    )
    assert one == two
    assert "list of 2 numbers" in duelsvm("train a.parquet b.parquet").out
