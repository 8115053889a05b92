"""How an option names a column."""

import pytest

from duelsvm.formats.dataset import find_columns


def test_an_option_finds_the_column_that_pandas_left_unnamed():
    present = ["column 1", "size", "label"]
    assert find_columns(["Unnamed: 0", "size"], present, "use") == ["column 1", "size"]
    with pytest.raises(ValueError, match="not among its columns"):
        find_columns(["Unnamed: 1"], present, "use")
