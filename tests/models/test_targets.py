"""Which training labels are skipped, merged or refused, and how later ones are matched."""

import numpy as np
import pandas as pd
import pytest

from duelsvm import NPSVC, SVC, AutoClassifier, CellClassifier, OpenSetClassifier, load
from duelsvm.models.targets import training_labels
from duelsvm.table.labels import Matcher, as_new_classes, matched_accuracy, without_gaps

RANDOM = np.random.default_rng(0)
SIDE = np.arange(60) % 2
ROWS = pd.DataFrame(RANDOM.normal(size=(60, 2)) + 8 * SIDE[:, None], columns=["u", "v"])
TRAIN = "train data.csv -C 1 --gamma 1 -o model.npz"


def classes_of(labels, **options):
    y, has_label = training_labels(labels, tell=lambda _: None, **options)
    return set(y[has_label].tolist())


@pytest.mark.parametrize(
    ("known", "text", "place"),
    [
        (["Oslo", "Rome"], "ROME", 1),
        (["a", "A"], "A", 1),
        (["Rome", "ROME"], "rome", -1),
        (["1", "2"], "2.0", 1),
        (["02", "2"], "2.0", 1),
        (["007", "008"], "8", 1),
        (["False", "True"], "1", 1),
        (["1", "True"], "TRUE", 1),
        ([str(2**60), "x"], str(2**60 + 1), -1),
        (["low", "high"], "high.", 1),
        (["0", "."], "", -1),
    ],
)
def test_a_value_names_the_only_known_one_that_fits(known, text, place):
    assert Matcher(known).place(text) == place
    assert Matcher(known).places(np.array([*known, text], object)).tolist() == [0, 1, place]


@pytest.mark.parametrize("mark", ["?", "#N/A", "", '""', "#DIV/0!", "nan", None, np.nan])
def test_a_mark_of_a_gap_is_no_class(mark):
    with pytest.warns(UserWarning, match="Skipped 1 row"):
        _, has_label = training_labels(pd.Series(["elm", mark, "oak"], dtype=object))
    assert has_label.tolist() == [True, False, True]


@pytest.mark.parametrize("others", [["elm", "oak"], ["1", "2"], ["YES", "NO"], ["10", "20"]])
def test_na_must_be_named_as_missing(others):
    with pytest.raises(ValueError, match=r"'NA' may be a class.*`missing`"):
        classes_of([*others, "NA"])
    assert classes_of([*others, "NA"], missing=["NA"]) == set(others)


@pytest.mark.parametrize(
    "labels",
    [
        "NA DE FR",
        "NA EMEA APAC",
        "Na K Ca",
        "none mild severe",
        "+ -",
        "? ! . a",
        "a A b B",
        "AA Aa aa",
        "0 00 01 001",
        "1.1 1.9 1.10",
    ],
)
def test_classes_that_only_look_like_slips_stay(labels):
    assert classes_of(labels.split() * 3) == set(labels.split())


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ("1 1 1.0 +1 01 2", "1 2"),
        ("teal teal Teal TEAL teal. 'teal' pink", "teal pink"),
        ("Y Y y N N n", "Y N"),
        ("A A A A A a B", "A B"),
        ("True True 1 False False 0", "True False"),
    ],
)
def test_spellings_of_a_class_become_the_commonest(labels, classes):
    assert classes_of(labels.split()) == set(classes.split())


def test_a_measurement_is_refused_alike_by_the_command_and_by_python(duelsvm):
    table = ROWS.assign(price=np.random.default_rng(1).integers(200, 400, 60))
    table.insert(0, "grape", SIDE)
    table.to_csv("data.csv", index=False)
    duelsvm(TRAIN, fails_with="may be in column 'grape'")
    with pytest.raises(ValueError, match=r"regression target.*column 'grape'"):
        AutoClassifier().fit(table.drop(columns="price"), table["price"])


def test_ages_are_refused_and_long_tailed_codes_are_not():
    numbers = np.random.default_rng(2).normal(45, 10, 2000).round().astype(int)
    with pytest.raises(ValueError, match="measurement"):
        classes_of(pd.Series(numbers, name="age"))
    assert classes_of(pd.Series(numbers, name="class")) == set(numbers)
    assert len(classes_of(np.arange(200) // 2)) == 100


def test_identifiers_are_refused():
    with pytest.raises(ValueError, match="identifier"):
        classes_of([f"user{number}" for number in range(40)])


def test_the_command_skips_and_merges_in_training_and_in_evaluation(duelsvm):
    labels = np.array(["elm", "oak"], object)[SIDE]
    labels[:4] = "?", "#N/A", "Elm", "OAK"
    ROWS.assign(tree=labels).to_csv("data.csv", index=False)
    duelsvm(TRAIN)
    assert load("model.npz").classes_.tolist() == ["elm", "oak"]
    assert "(58 of 58 rows)" in duelsvm("evaluate model.npz data.csv").out


def test_a_column_named_label_that_is_not_last_stops_training(duelsvm):
    ROWS.assign(Label=SIDE, type=np.arange(60) % 3).to_csv("data.csv", index=False)
    duelsvm(TRAIN, fails_with="may be in 'Label', or in the last column, 'type'")


def test_later_labels_have_gaps_unless_they_are_classes():
    classes = np.array(["NA", "elm", "oak"], object)
    assert without_gaps(["?", "NA", "none", None], classes).tolist() == ["", "NA", "none", ""]
    answers = np.array(["elm", "elm", "unknown", "elm"], object)
    assert matched_accuracy(["Elm", "?", "fir", "oak"], answers, classes) == 2 / 3
    assert as_new_classes(["fir", "Fir", "OAK"], classes).tolist() == ["fir", "fir", "oak"]


@pytest.mark.parametrize("model", [SVC(), NPSVC(), CellClassifier(SVC()), OpenSetClassifier(SVC())])
@pytest.mark.parametrize(
    ("values", "dtype"),
    [([False, True], "boolean"), ([False, True], object), ([2**60, 2**60 + 1], "Int64")],
)
def test_nullable_and_boxed_labels_come_back_and_are_scored(model, values, dtype):
    y = pd.Series(values * 30, dtype=dtype)
    model.fit(ROWS, y)
    assert list(map(str, model.classes_)) == list(map(str, values))
    assert model.score(ROWS, y) > 0.8


def test_svc_takes_labels_as_they_are():
    labels = np.array(["?", "NA", "red", "Red"] * 15)
    assert set(SVC().fit(ROWS, labels).classes_) == set(labels)


def test_costs_of_pairs_are_refused_with_what_is_taken():
    model = SVC(probability=True).fit(ROWS, SIDE)
    with pytest.raises(TypeError, match="one cost for missing each class"):
        model.with_costs({(0, 1): 5})
