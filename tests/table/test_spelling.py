"""How training reads a column, and how it then reads new rows."""

import json

import numpy as np
import pandas as pd
import pytest

from duelsvm.table import columns
from duelsvm.table.spelling import read_numbers
from duelsvm.table.values import as_frame

MANY = [str(7 * k) for k in range(30)]


def learned(fields):
    """Give a column's typed form, and a function that reads new fields as training would."""
    typed, spellings = columns.typed_columns(pd.DataFrame({"it": fields}), ".", (), None)
    spellings = json.loads(json.dumps(spellings))
    dates = typed.select_dtypes("datetime").columns

    def read(*new):
        return read_numbers(pd.DataFrame({"it": new}), spellings, ".", None, dates).ravel()

    return typed["it"], read


@pytest.mark.parametrize(
    ("fields", "numbers"),
    [
        (["170 km/h", "95km/h", None], [170, 95, np.nan]),
        (["1 month", "36 months"], [1, 36]),
        (["₹4500", "₹1,200", "-₹5"], [4500, 1200, -5]),
        (["CHF 45.10", "CHF 1'200.00", "CHF -3"], [45.1, 1200, -3]),
        (["Rs.45", "Rs. 1,20,000"], [45, 120_000]),
        (["$5", "($1,200.50)", "$.50", "7"], [5, -1200.5, 0.5, 7]),
        (["4,50 €", "1.200 €", "1.200,5 €"], [4.5, 1200, 1200.5]),
        (["-3.5°C", "12°C"], [-3.5, 12]),
        (["54 m2", "120 m2"], [54, 120]),
        (["pH 7.2", "pH 6"], [7.2, 6]),
        (["35%", "7.5 %", "0"], [0.35, 0.075, 0]),
        (["1,5", "1,234", "2"], [1.5, 1.234, 2]),
        (["1,500", "2", "1e3", "5-"], [1500, 2, 1000, -5]),
        (["２０．５％", "30%"], [0.205, 0.3]),
        (["01", "02", "12"], [1, 2, 12]),
        (["35:25", "12:56"], [2125, 776]),
        (["1:02:30", "42:56"], [3750, 2576]),
        (["1h 30m", "45m"], [5400, 2700]),
        (["-1 days +23:00:00", "2 days, 0:00:01.5", "PT2M"], [-3600, 172_801.5, 120]),
        (pd.to_timedelta([90, None], unit="s"), [90, np.nan]),
        ([*MANY, "Unknown"], [*map(int, MANY), np.nan]),
        ([*MANY, *["withheld"] * 40], [*map(int, MANY), *[np.nan] * 40]),
        ([*MANY, "<5", "300+"], [*map(int, MANY), 5, 300]),
    ],
)
def test_numbers_are_read_alike_in_training_and_one_by_one(fields, numbers):
    column, read = learned(fields)
    np.testing.assert_allclose(column, numbers)
    np.testing.assert_allclose([read(field)[0] for field in fields], numbers)


@pytest.mark.parametrize(
    "fields",
    [
        ["02134", "10001"],
        ["A11", "A12"],
        ["Zone 3", "Zone 4"],
        ["E11.9", "E10.1"],
        ["12A", "14C"],
        ["1st", "2nd", "4th"],
        ["1.jpg", "2.jpg"],
        ["1.2.10", "1.3.11"],
        ["10-19", "20-29"],
        ["2", "4", "6+"],
        ["1d", "2h"],
        ["<$50", "$50-$99", "$100+"],
        [1, None],
        ["1", "NA"],
        ["1", "2", "unknown"],
        ["None", "1 car", "2 cars"],
    ],
)
def test_codes_and_ticks_are_categories(fields):
    assert columns.is_text(learned(fields * 5)[0])


@pytest.mark.parametrize(
    ("fields", "moments"),
    [
        (["02 Oct 2022", "Mon, October 3rd, 2022"], ["2022-10-02", "2022-10-03"]),
        (["03/05/2022", "27/05/2022"], ["2022-05-03", "2022-05-27"]),
        (["3/5/22 2:15 PM", "5/27/22 12:00 AM"], ["2022-03-05T14:15", "2022-05-27"]),
        (["03.05.22", "27.05.22"], ["2022-05-03", "2022-05-27"]),
        (["2023/04/02 1:14:58 PM GMT+2"], ["2023-04-02T11:14:58"]),
        (["2020-01-01", "9999-12-31"], ["2020-01-01", "9999-12-31"]),
        (["2020-01-01T05:00+02:00", "2020-01-01 05:00"], ["2020-01-01T03", "2020-01-01T05"]),
        (["02:15 PM", "9 am", "23:10"], ["1970-01-01T14:15", "1970-01-01T09", "1970-01-01T23:10"]),
    ],
)
def test_dates_with_one_reading_are_read(fields, moments):
    column, read = learned(fields)
    moments = np.array(moments, "datetime64[s]")
    assert (column.to_numpy() == moments).all()
    assert [read(field)[0] for field in fields] == moments.astype(int).tolist()


@pytest.mark.parametrize(
    ("fields", "new", "cause"),
    [
        ([35, 40], "35%", "has the unit '%'"),
        (["35%", "40%"], 35, "has no unit"),
        (["0.5%", "40%"], 0.5, "has no unit"),
        (["3k", "4.5k"], 3000, "has no unit"),
        (["3 kg", "4 kg"], "3 lb", "has the unit 'lb'"),
        (["$3", "$4"], "€3", "has the unit '€'"),
        (["35:25", "12:56"], 35, "not a duration"),
        (["03/05/2022", "27/05/2022"], "05/27/2022", "not a date written day first"),
        (["2022-05-03"], "03/05/2022", "two readings"),
    ],
)
def test_a_new_value_that_is_written_otherwise_is_refused(fields, new, cause):
    _, read = learned(fields)
    with pytest.raises(ValueError, match=f"column 'it'.*{cause}"):
        read(new)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (["03/05/2022", "04/05/2022"], "two readings.*date_format"),
        (["27/05/2022", "05/27/2022", "03/05/2022"], "two readings"),
        (["1.5", "2.5", "3,5"], "'3,5' is not a number"),
        (["35%", "40%", "45"], "has no unit"),
        ([*MANY, "1o5"], "'1o5' is not a number"),
    ],
)
def test_a_column_with_no_one_reading_is_refused(fields, cause):
    with pytest.raises(ValueError, match=cause):
        learned(fields)


@pytest.mark.parametrize("rows", [np.tile(np.arange(60), 2), np.repeat(np.arange(60), 3)])
def test_a_counter_is_left_out_once_its_rows_are_copied(rows):
    sizes = np.random.default_rng(0).normal(size=60)
    copied = pd.DataFrame({"row": rows, "size": sizes[rows]}, dtype=float)
    assert columns.useless_columns(copied, ()) == {"row": "a row counter"}
    assert not columns.useless_columns(copied.assign(size=rows // 20 / 2), ())
    assert not columns.useless_columns(copied.assign(size=np.sin(np.arange(len(rows)))), ())


def test_an_identifier_that_starts_again_is_left_out_but_a_cycle_stays():
    """Only the second part has numbers over 40, so they would tell the parts apart."""
    rng = np.random.default_rng(0)
    counts = np.r_[1:41, 1:81]
    columns_of = {
        "id": counts,
        "day": counts,
        "shop_id": np.sort(counts % 30),
        "x": rng.random(120),
    }
    pasted = pd.DataFrame(columns_of, dtype=float)
    assert columns.useless_columns(pasted, ()) == {"id": "a row counter"}
    assert columns.useless_columns(pasted[rng.random(120) < 0.7], ()) == {"id": "a row counter"}


def test_counters_and_rare_text_are_left_out_but_measurements_stay():
    rng = np.random.default_rng(0)
    n = 60
    frame = pd.DataFrame(
        {
            "row": np.arange(n),
            "shuffled": rng.permutation(n) + 5001,
            "sampled": rng.permutation(80)[:n] + 1,
            "tens": np.arange(n) * 10,
            "mail": [f"user{k // 2}@example.org" for k in range(n)],
            "season": np.arange(n) + 1961,
            "years lived": rng.permutation(n) + 18,
            "income": rng.choice(50_000, n, replace=False),
            "rent": np.arange(n) * 100 + 500,
            "town": rng.choice(list("abcdefgh"), n),
            "largest": rng.uniform(-1, 1, n) * 1.7e308,
        }
    )
    typed, _ = columns.typed_columns(frame, ".", (), None)
    assert set(columns.useless_columns(typed, ())) == set(frame.columns[:5])
    assert "row" not in columns.useless_columns(typed, ["row"])


@pytest.mark.parametrize(
    ("fields", "categories"),
    [
        (["New Delhi", "New\xa0Delhi", "NEW  DELHI", "New Delhi", "Agra"], {"New Delhi", "Agra"}),
        (["AA", "Aa", "aa"], {"AA", "Aa", "aa"}),
        (["AABB", "AaBb", "aabb"], {"AABB", "AaBb", "aabb"}),
    ],
)
def test_retyped_categories_are_one_unless_case_has_a_meaning(fields, categories):
    assert set(learned(fields)[0]) == categories


@pytest.mark.parametrize("seed", range(10))
def test_addresses_that_occur_about_twice_are_left_out(seed):
    people = np.random.default_rng(seed).integers(60, size=120)
    frame = pd.DataFrame({"mail": [f"{it}@example.org" for it in people], "x": 0.5})
    assert list(columns.useless_columns(columns.typed_columns(frame, ".", (), None)[0], ())) == [
        "mail"
    ]


def test_prose_needs_no_spaces_and_may_repeat():
    rng = np.random.default_rng(0)
    reviews = ["".join(rng.choice(list("酒店房间早餐位置价格干净"), 14)) for _ in range(30)]
    frame = pd.DataFrame({"review": reviews * 3, "city": ["北京", "上海", "乌鲁木齐"] * 30})
    assert columns.prose_columns(columns.typed_columns(frame, ".", (), None)[0]) == ["review"]


def test_polars_durations_and_lazy_frames_are_read():
    pl = pytest.importorskip("polars")
    waits = pl.DataFrame({"it": np.array([1500, 90_000], "timedelta64[ms]")})
    assert learned(as_frame(waits.lazy())["it"])[0].tolist() == [1.5, 90]
