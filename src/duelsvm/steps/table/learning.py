"""Learning an encoding from a frame whose columns have their types."""

from collections import Counter

import numpy as np
import pandas as pd

from duelsvm.columns.lists import list_length
from duelsvm.columns.names import composed
from duelsvm.columns.values import as_text, slabs
from duelsvm.steps.scales import learn_scaling
from duelsvm.steps.table.encoding import Encoding, fill, unfilled

MAX_ONE_HOT = 5000
MAX_ONE_HOT_VALUES = 500_000_000


def _learn_categories(encoding: Encoding, frame: pd.DataFrame, names: list[str]) -> None:
    encoding.composes_, encoding.merged_accents_, encoding.categories_ = True, False, {}
    for name in names:
        written, counts = Counter(as_text(frame[name])), Counter[str]()
        for spelling, count in written.items():
            counts[composed(spelling)] += count
        encoding.merged_accents_ |= len(counts) < len(written)
        encoding.categories_[name] = sorted(counts.keys() - {""}, key=lambda c: (-counts[c], c))
    widths = {name: len(categories) for name, categories in encoding.categories_.items()}
    if (width := sum(widths.values())) > MAX_ONE_HOT or width * len(frame) > MAX_ONE_HOT_VALUES:
        widest = max(widths, key=widths.__getitem__)
        raise ValueError(
            f"text columns would become {width:,} one-hot features; the limit is "
            f"{min(MAX_ONE_HOT, MAX_ONE_HOT_VALUES // len(frame)):,}. Column {widest!r} has "
            f"{widths[widest]:,} values: if it is an identifier or free text, --drop it."
        )


def learn(encoding: Encoding, frame: pd.DataFrame) -> None:
    """Learn the fill values, the categories and the scaling of all of a frame's columns."""
    encoding.columns_ = encoding.file_columns_ = frame.columns.tolist()
    encoding.target_, encoding.has_names_ = None, True
    kinds = {name: dtype.kind for name, dtype in frame.dtypes.items()}
    encoding.numbers_ = [name for name, kind in kinds.items() if kind in "fM"]
    encoding.dates_ = tuple(name for name, kind in kinds.items() if kind == "M")
    lengths = {name: list_length(frame[name]) for name, kind in kinds.items() if kind == "O"}
    encoding.lists_ = {name: length for name, length in lengths.items() if length is not None}
    _learn_categories(encoding, frame, [name for name in lengths if name not in encoding.lists_])

    values = unfilled(encoding, frame, ".", Counter())
    encoding.medians_ = np.zeros(len(encoding.numbers_) + sum(encoding.lists_.values()))
    for slab in slabs(len(values), len(encoding.medians_)):
        encoding.medians_[slab] = pd.DataFrame(values[:, slab]).median().fillna(0)
    fill(encoding, values, Counter())
    encoding.centre_, encoding.factor_ = learn_scaling(values, encoding.scale)
    ends = np.array([values.min(axis=0), values.max(axis=0)])
    encoding.ranges_ = ((ends - encoding.centre_) * encoding.factor_)[:, : len(encoding.numbers_)]
