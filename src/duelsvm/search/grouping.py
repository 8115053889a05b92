"""Which rows belong together in a split, beyond the groups that the user names.

A held-out row flatters a model that was trained on its copy, or on other rows of the same patient.
Copies are simply kept together. Whether new rows will be of new patients only the user can say, so
a column that looks like such a group is an error. Both rules read the raw columns.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from duelsvm.core.arrays import Array
from duelsvm.search.rows import Rows
from duelsvm.table import columns, dates, spelling, values

# Copies that hardly move a score are let be: those of so few rows of a class, and of the table.
LEAST_COPIED = 5
LEAST_SHARE = 0.01
MARGIN = 3  # over the estimate of chance, which runs low where a few rows crowd together
FEW_KINDS = 100  # of rows, which are a list of all that can occur if each has `MANY_EACH`
MANY_EACH = 10
SPIKE = 10  # A row that repeats so many times as often as is usual is a default, as a blank one is.
USUAL = 0.6  # A value of this share may follow from the others, as a one-hot column's zeros do.
IDENTIFYING = 0.99  # the share of an identifier's values that are distinct
SPARSE_BUNDLES = 64  # A sparse matrix's columns are compared in so many bundles.
LONG_TEXT = 25  # characters
FIELDS_READ = 200  # of a column, to tell its kind

FEW_VALUES = 20  # So many are the levels of a category,
MANY_ROWS = 15  # and so are values that have so many rows each, unless they name individuals.
NEARLY_DECIDES = 0.7  # Cohen's kappa, between the labels of two rows that share a value
LEAST_EVIDENCE = 8  # rows whose labels would differ from their fellows' by chance
KEEP_IT = "with `use`"  # how a user says that such a column is an honest feature

_CODE = re.compile(r"[\w:/@#+-]+|\S+@\S+", re.ASCII)
_NAMED_ID = re.compile(r"(^|[\W_])(?i:id)$|[a-z]I[dD]$")
_INDIVIDUAL = re.compile(
    r"(patient|subject|participant|person|respondent|speaker|user|customer|client|student"
    r"|employee|member|animal) ?(id|no\.?|nr|number|code|name|#)?|id"
)


def grouped(rows: Rows, use: Collection[str] = (), way_on: str = KEEP_IT) -> Rows:
    """Keep copies together, and refuse a column of groups that neither they nor `use` name."""
    rows = with_copies_grouped(rows)
    check_no_hidden_groups(rows, use, way_on)
    return rows


def _table_of(rows: Rows) -> pd.DataFrame:
    """Give dense features as a frame. Plain texts, as a pipeline may take, are one column."""
    if isinstance(rows.X, list | pd.Series) or getattr(rows.X, "ndim", 2) == 1:
        return pd.DataFrame(rows.X)
    if isinstance(rows.X, np.ndarray):
        return pd.DataFrame(rows.X.reshape(len(rows), -1), copy=False)
    return values.as_frame(rows.X)


def _first_fields(column: pd.Series) -> pd.Series:
    return column.dropna().iloc[:FIELDS_READ]


def _holds_whole_numbers(column: pd.Series) -> bool:
    if column.dtype.kind not in "fiu":
        return False
    return not values.has_fractions(_first_fields(column).to_numpy(float))


def _number_values(column: pd.Series) -> Array:
    """Give equal values the same number, and gaps -1."""
    try:
        return np.asarray(pd.factorize(column)[0])
    except (TypeError, NotImplementedError):  # lists, which have no hash
        return _number_values(column.map(lambda field: repr(np.asarray(field).tolist())))


# Copies


class _Column(NamedTuple):
    """A column as it is compared."""

    hashes: Array  # of each row's value. A row's hash is the sum over its columns.
    is_long: bool  # whether a value is prose or a list, which chance does not write twice


def with_copies_grouped(rows: Rows) -> Rows:
    """Give the rows with groups that also keep copies together, or as they are if there are none.

    Times stay as they are: that later rows repeat earlier ones is a part of what is tested.
    """
    original_of = None if rows.is_timed else _find_originals(rows)
    if original_of is None:
        return rows
    if rows.groups is None:
        return replace(rows, groups=original_of, is_by_copies=True)

    group_of, names = pd.factorize(rows.groups)
    links = (np.ones(len(rows)), (group_of, group_of[original_of]))
    n_joined, joined = connected_components(sp.csr_array(links, (len(names),) * 2), directed=False)
    if n_joined == len(names):
        return rows
    # Rows that recur in all the groups will recur in a new one too.
    is_one_lump = np.bincount(joined[group_of]).max() > 0.75 * len(rows)
    return rows if is_one_lump else replace(rows, groups=joined[group_of])


def _find_originals(rows: Rows) -> Array | None:
    """Give each row the number of the first one that it is a copy of, or else its own."""
    compared = []
    hashes = _hashed(rows.labels, salt=0)
    for column in _compared_columns(rows):
        compared.append(column)
        hashes = hashes + column.hashes
        if len(pd.unique(hashes)) >= len(rows) - 1:  # Most tables end here, after a few columns.
            return None

    _, firsts, kind_of, counts = np.unique(hashes, True, True, True)
    if not compared or len(firsts) <= min(FEW_KINDS, len(rows) / MANY_EACH):
        return None
    labels = rows.labels[firsts]
    distinct = [column._replace(hashes=column.hashes[firsts]) for column in compared]
    has_copies = _classes_with_copies(labels, counts, _chance_of_repeats(distinct, labels))

    repeats = counts > 1
    usual_count = pd.Series(counts).where(repeats).groupby(labels).transform("median").to_numpy()
    is_copied = has_copies[labels] & repeats & (counts <= SPIKE * usual_count)
    if not is_copied.any():
        return None
    return np.where(is_copied[kind_of], firsts[kind_of], np.arange(len(rows)))


def _classes_with_copies(labels: Array, counts: Array, expected: Array) -> Array:
    """Mark the classes that repeat beyond chance, given each distinct row's count and its chance.

    Each class is judged alone, since oversampling copies only the rare ones.
    """
    n_distinct = np.bincount(labels)
    n_repeated = np.bincount(labels, counts > 1)
    n_lone_by_chance = counts.sum() * np.exp(-counts.mean())  # as Poisson's law has it
    if counts.min() > 1 and n_lone_by_chance > LEAST_COPIED:  # The whole table was repeated.
        return np.asarray(n_distinct > 0)

    margin = np.where(n_repeated < n_distinct / 2, MARGIN, 1)
    is_beyond_chance = n_repeated > margin * np.bincount(labels, expected)
    if n_repeated[is_beyond_chance].sum() >= max(LEAST_COPIED, LEAST_SHARE * len(labels)):
        return np.asarray(is_beyond_chance)
    return np.asarray(is_beyond_chance & (n_repeated >= n_distinct.clip(2, LEAST_COPIED)))


def _chance_of_repeats(distinct: list[_Column], labels: Array) -> Array:
    """Estimate, generously, how many repeats chance would give each of some distinct rows.

    One estimate takes the columns for independent. The other holds where they are not: if chance
    repeats rows exactly, it also gives near misses, which differ in one column or in the label.
    """
    n_rows = len(labels)
    label_column = _Column(_hashed(labels, salt=0), is_long=False)
    whole = sum((column.hashes for column in distinct), label_column.hashes)
    if_independent = np.full(n_rows, float(n_rows))
    by_near_misses = np.zeros(n_rows)
    for column in [*distinct, label_column]:
        if column.is_long:
            if_independent[:] = 0
            continue
        n_same = _count_equals(column.hashes)
        if column is not label_column:
            if_independent *= np.where(n_same > USUAL * n_rows, 1, n_same / n_rows)
        odds_of_same = n_same / np.maximum(n_rows - n_same, n_same)  # at most even
        by_near_misses += (_count_equals(whole - column.hashes) - 1) * odds_of_same
    return np.asarray(if_independent + by_near_misses)


def _count_equals(hashes: Array) -> Array:
    numbers, _ = pd.factorize(hashes)
    return np.asarray(np.bincount(numbers)[numbers])


def _hashed(numbers: Array, salt: int | Array) -> Array:
    """Scramble numbers into 64 bits, differently for each salt."""
    salted = pd.util.hash_array(numbers) + np.asarray(salt, np.uint64)
    return np.asarray(pd.util.hash_array(salted))


def _compared_columns(rows: Rows) -> Iterator[_Column]:
    """Go through the columns that copies share: all but counters and identifiers."""
    if sp.issparse(rows.X):
        entries = sp.coo_array(rows.X)
        hashes = _hashed(entries.data, entries.col) * (entries.data != 0)
        bundles = np.zeros((SPARSE_BUNDLES, len(rows)), np.uint64)
        np.add.at(bundles, (entries.col % SPARSE_BUNDLES, entries.row), hashes)
        yield from (_Column(bundle, is_long=False) for bundle in bundles)
        return

    seen = set()
    for place, (_, column) in enumerate(_table_of(rows).items(), 1):
        numbers = _number_values(column)
        if numbers.max() < len(rows) / MANY_EACH:
            digest = hash(numbers.tobytes())
            if digest in seen:  # It only recodes another category, as a name does a code.
                continue
            seen.add(digest)
        if not _is_identifier(column, numbers):
            yield _Column(_hashed(numbers, place), _is_long(column))


def _is_identifier(column: pd.Series, numbers: Array) -> bool:
    """Tell whether a column gives each row a whole number, a code or a time of its own."""
    if numbers.max() + 1 < IDENTIFYING * np.count_nonzero(numbers >= 0):
        return False
    if column.dtype.kind in "fiu":
        return _holds_whole_numbers(column)
    fields = map(str, _first_fields(column))
    return column.dtype.kind == "M" or all(
        _CODE.fullmatch(field) or dates.looks_like_date(field) for field in fields
    )


def _is_long(column: pd.Series) -> bool:
    """Tell whether a column has more long values than a list of categories would."""
    if column.dtype.kind != "O":
        return False
    lengths = [len(str(field).encode(errors="replace")) for field in _first_fields(column)]
    if not lengths or np.median(lengths) < LONG_TEXT:
        return False
    return bool(_number_values(column).max() >= len(column) / MANY_EACH)


# Groups that the user did not name


def check_no_hidden_groups(rows: Rows, use: Collection[str] = (), way_on: str = KEEP_IT) -> None:
    """Refuse a column, such as a patient's number, whose values repeat and give the label away."""
    if rows.is_timed or sp.issparse(rows.X):
        return
    table = _table_of(rows)
    # The first rows rule most measurements out at once.
    first_rows = table.iloc[:FIELDS_READ].set_axis(range(table.shape[1]), axis=1)
    floats = first_rows.select_dtypes("floating")
    numbers = floats.to_numpy(float, na_value=0)
    measured = floats.columns[(numbers != np.floor(numbers)).any(axis=0)]
    kept = values.match_names(list(map(str, use)), table.columns).values()

    for place in first_rows.columns.difference(measured):
        column = table.iloc[:, place]
        if column.name not in kept and _holds_groups(column, rows):
            raise ValueError(
                f"column {str(column.name)!r} looks like groups of rows: its {column.nunique():,} "
                "values repeat, and nearly decide the label. A score would not hold for new ones. "
                f"Name it with `groups` or, if new rows will have these same values, {way_on}."
            )


def _holds_groups(column: pd.Series, rows: Rows) -> bool:
    """Tell whether a column has many values, of individuals, that each keep to one label."""
    numbers = _number_values(column)
    individual = _INDIVIDUAL.fullmatch(values.name_key(column.name))
    is_surely_individual = bool(individual and individual[2])  # A "subject" may be a topic.
    if numbers.max() < (FEW_VALUES / 2 if is_surely_individual else FEW_VALUES):
        return False

    # Rows of one group are never parted, and so count once.
    is_counted = numbers >= 0
    if rows.groups is not None:
        is_counted &= ~pd.DataFrame({0: numbers, 1: rows.groups}).duplicated().to_numpy()
    numbers = numbers[is_counted]
    labels = rows.labels[is_counted]
    sizes = np.bincount(numbers)[numbers]
    if np.median(sizes) < 2 or (np.median(sizes) >= MANY_ROWS and not individual):
        return False

    has_fellows = sizes > 1
    n_agreeing = _count_equals(numbers * len(rows.classes) + labels) - 1
    disagreement = 1 - np.mean(n_agreeing[has_fellows] / (sizes[has_fellows] - 1))
    by_chance = 1 - np.mean(_count_equals(labels[has_fellows])) / has_fellows.sum()
    if by_chance * has_fellows.sum() < LEAST_EVIDENCE:
        return False
    if disagreement > (1 - NEARLY_DECIDES) * by_chance:
        return False

    if individual or _NAMED_ID.search(str(column.name)):
        return True
    if _holds_whole_numbers(column):
        # A measurement may decide the label too, but then its neighbouring values agree.
        _, firsts = np.unique(column[is_counted].to_numpy(float), return_index=True)
        in_order = labels[firsts]
        if_unrelated = 1 - np.mean(_count_equals(in_order)) / len(in_order)
        return bool(np.mean(np.diff(in_order) != 0) > NEARLY_DECIDES * if_unrelated)
    is_prose = np.median([len(str(field).split()) for field in _first_fields(column)]) > 3
    return not is_prose and columns.holds_text(column) and not spelling.holds_dates(column)
