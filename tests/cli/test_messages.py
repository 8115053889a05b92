"""The library names an option in backticks, and the command line spells it as a flag."""

from pathlib import Path

import pytest

from duelsvm.cli.console import as_flags


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("Give `date_format`.", "Give --date-format."),
        ("Fit with `probability=True`, or `C=10`.", "Fit with --probability, or -C 10."),
        ("`header=False` or `auto=False`", "--no-header or --no-auto"),
        ('`scale="minmax"` and `n_jobs=2`', "--scale minmax and --jobs 2"),
        ("`separator=';'` or `separator='tab'`", "--sep ';' or --sep tab"),
        ("`drop=['id']`, `missing='no data'`", "--drop id, --missing 'no data'"),
        (
            "The model's 'a' needs `text`, as 'b' does.",
            "The model's 'a' needs --text, as 'b' does.",
        ),
        ("The rows' `weight` isn't known.", "The rows' --weight isn't known."),
    ],
)
def test_an_option_becomes_its_flag(written, shown):
    assert as_flags(written) == shown


@pytest.mark.parametrize(
    "message",
    [
        "Call `predict_proba` of the `model`.",
        "column '`time`' is empty",
        'the label "it\'s `text`" is unknown',
        "old`time`s.csv or data/`text`.csv: no such file",
    ],
)
def test_other_text_stays_as_it_is(message):
    assert as_flags(message) == message


def test_an_error_keeps_a_columns_backticks_and_names_its_flags(duelsvm):
    Path("data").write_text("`weight`,y\n" + "".join(f"{k}.5,{k % 2}\n" for k in range(20)))
    duelsvm("train data -C 1 --gamma 1")
    Path("new").write_text("`weight`\n1.5\nheavy\n2.5\n")
    error = duelsvm("predict model.npz new", fails_with="line 3, column '`weight`'").err
    assert "--missing for it" in error
