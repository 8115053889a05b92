"""Cells on Dask collections, whose rows no process holds all at once.

The rows are read three times: to count them, to draw the sample on which the space is cut into
regions, and to be shuffled to their regions. One task then cuts a region into cells and fits them.
"""

import copy
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeAlias, cast

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow
import scipy.sparse as sp
from dask.delayed import Delayed
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from duelsvm.core.arrays import Array, starts_of
from duelsvm.models.cell_models import Cell, Cells, CellSettings, check_splitter, fit_cells
from duelsvm.models.classifier import Classifier
from duelsvm.models.validation import PerRow, check_weights, encode_labels, plain_labels
from duelsvm.training.partition import CellRows, Partition, partition
from duelsvm.training.sample import Sample, gamma_of_moments, gamma_of_spread
from duelsvm.training.settings import Settings

REGION_BYTES = 2**25  # of features; a worker holds a few copies for each of its threads
MIN_REGION_CELLS, MAX_REGION_CELLS = 4, 32
REGION_BORDER = 1  # rows from beyond it for each own row, all of which must travel
SAMPLE_A_REGION = 1000
MAX_SAMPLE_BYTES = 2**27

Collection: TypeAlias = Any  # a Dask array, frame or series

# Reading the blocks, and measuring them.


class Block(NamedTuple):
    """Some checked rows."""

    X: Array
    y: Array
    weights: Array

    def labelled(self, classes: Array) -> Sample:
        """Give the rows with their labels as places among all the classes."""
        return Sample(self.X, pd.Index(classes).get_indexer(self.y), classes, self.weights)

    def unlabelled(self) -> Sample:
        """Give the rows, to be measured."""
        return Sample(self.X, np.empty(0), np.empty(0), self.weights)


class BlockSummary(NamedTuple):
    """What `CellSettings` needs to know of a block."""

    shape: tuple[int, ...]
    sizes: pd.Series  # each label's count of the rows that have any weight
    weight: float
    moments: tuple[float, float]


def _as_array(collection: Collection) -> da.Array:
    if not hasattr(collection, "to_dask_array"):
        return collection
    # Optimised apart, X and y would each get a shuffle of their own, and rows in another order.
    parts = map(dask.delayed(np.asarray), collection.to_delayed(optimize_graph=False))
    shape = np.nan, *collection._meta.shape[1:]
    return da.concatenate([da.from_delayed(part, shape, object) for part in parts])


def _with_known_sizes(array: da.Array) -> da.Array:
    return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array


def _blocks_beside(X: da.Array, given: PerRow, name: str) -> list[Delayed | None]:
    """Cut a column into the same blocks as the rows."""
    if given is None:
        return [None] * X.numblocks[0]
    column: da.Array = _as_array(given) if dask.is_dask_collection(given) else np.asarray(given)
    if column.shape[1:] == (1,):
        column = column[:, 0]
    if column.ndim != 1:
        raise ValueError(f"{name} must be one column, not of shape {column.shape}.")
    # Counting rows takes a pass, which columns of one frame do not need.
    are_uncounted = np.isnan([X.shape[0], column.shape[0]]).all()
    if not (are_uncounted and column.numblocks[0] == X.numblocks[0]):
        if isinstance(column, np.ndarray):
            column = da.from_array(column, -1)
        X, column = _with_known_sizes(X), _with_known_sizes(column)
        if len(X) != len(column):
            raise ValueError(f"X has {len(X):,} rows, but {name} has {len(column):,}.")
        column = column.rechunk(X.chunks[:1])
    return list(column.to_delayed(optimize_graph=False))


def _check_block(X: Array, y: Array, weights: Array | None) -> Block:
    if sp.issparse(X):
        raise TypeError("The blocks of a Dask array must be dense.")
    X = check_array(X, dtype=np.float64, order="C", ensure_min_samples=0)
    y = plain_labels(y)
    if len(X) != len(y):
        raise ValueError("X and y are partitioned differently. Take both from one frame.")
    if pd.isna(y).any():
        raise ValueError("y has missing labels.")
    if weights is not None and len(weights) == len(y) and not np.any(weights):
        return Block(X, y, np.zeros(len(y)))  # Other blocks may have some.
    return Block(X, y, check_weights(weights, len(y)))


def _blocks(X: Collection, y: ArrayLike | None, sample_weight: PerRow) -> list[Delayed]:
    """Give each `Block`, which is checked when it is computed."""
    X = _as_array(X)
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, not {X.ndim}.")
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    if X.numblocks[1] > 1:
        X = X.rechunk({1: -1})
    labels = _blocks_beside(X, y, "y")
    weights = _blocks_beside(X, sample_weight, "sample_weight")
    pieces = zip(X.to_delayed(optimize_graph=False)[:, 0], labels, weights, strict=True)
    return [dask.delayed(_check_block)(*piece) for piece in pieces]


def _summarise(block: Block) -> BlockSummary:
    sizes = pd.Series(block.weights > 0).groupby(block.y).sum()
    weight = block.weights.sum()
    moments = block.unlabelled().moments() if weight else (0.0, 0.0)
    return BlockSummary(block.X.shape, sizes, weight, moments)


def _weighed(block: Block, measure: Callable[[Sample], Any]) -> Any:
    """Measure a block's rows, times their weight."""
    weight = block.weights.sum()
    return weight * measure(block.unlabelled()) if weight else 0


class _BlockSpread(NamedTuple):
    """The `Spread` of all the blocks' rows together."""

    blocks: list[Delayed]
    summaries: Sequence[BlockSummary]

    def scale_gamma(self) -> float:
        weights = np.array([it.weight for it in self.summaries])
        width = self.summaries[0].shape[1]
        means, spreads = np.array([it.moments for it in self.summaries]).T
        mean = np.average(means, weights=weights)
        spread = np.average(spreads + width * (means - mean) ** 2, weights=weights)
        return gamma_of_moments(mean, spread, width)

    def _mean(self, measure: Callable[[Sample], Any]) -> Any:
        totals = dask.compute(*(dask.delayed(_weighed)(block, measure) for block in self.blocks))
        return sum(totals) / sum(it.weight for it in self.summaries)

    def spread_gamma(self, relation: int) -> float:
        centre = self._mean(Sample.centre)
        spread = self._mean(partial(Sample.spread_from, centre=centre, relation=relation))
        return gamma_of_spread(spread, centre, relation)


# Sending the rows to their regions, and fitting those.


class Regions(NamedTuple):
    """Where the shuffle sends rows."""

    partition: Partition
    is_crowded: Array  # whether each region is mostly copies of one row


def _draw(block: Block, shared: CellSettings, classes: Array, share: float, seed: int) -> Array:
    """Give a random share of a block's rows that have any weight."""
    is_drawn = np.random.default_rng(seed).random(len(block.y)) < share
    return np.asarray(block.X[is_drawn & shared.weighted_rows(block.labelled(classes))])


def _find_regions(
    blocks: list[Delayed], shared: CellSettings, classes: Array, width: int
) -> Regions:
    """Cut the space, by a sample of the rows, into regions that a worker can hold."""
    row_bytes = 8 * width
    fewest, most = MIN_REGION_CELLS * shared.cell_size, MAX_REGION_CELLS * shared.cell_size
    region_rows = int(np.clip(REGION_BYTES / row_bytes, fewest, most))
    if shared.n_rows <= region_rows:
        return Regions(Partition((None,), (0.0,)), np.zeros(1, np.bool_))
    share = min(1, SAMPLE_A_REGION / region_rows, MAX_SAMPLE_BYTES / row_bytes / shared.n_rows)
    draws = [dask.delayed(_draw)(it, shared, classes, share, k) for k, it in enumerate(blocks)]
    X = np.concatenate(dask.compute(*draws))
    size = max(2, round(share * region_rows))
    tree, regions = partition(X, CellRows.of(np.arange(len(X))), size, 1, REGION_BORDER)
    return Regions(tree, np.array([len(region.rows) > size for region in regions]))


def _row_dtype(width: int) -> np.dtype[np.void]:
    """Describe a row as it travels."""
    floats = [("X", np.float64, (width,)), ("beyond", np.float64), ("weight", np.float64)]
    return np.dtype([*floats, ("label", np.int64), ("row", np.int64)])


def _as_frame(parcels: dict[int, bytes]) -> pd.DataFrame:
    contents = pd.array(list(parcels.values()), pd.ArrowDtype(pyarrow.large_binary()))
    return pd.DataFrame({"region": np.array(list(parcels), np.int64), "rows": contents})


def _pack(
    block: Block, shared: CellSettings, classes: Array, regions: Regions, first_row: int
) -> pd.DataFrame:
    """Pack a block's rows into one parcel for each region. Columns would each cost the shuffle."""
    sample = block.labelled(classes)
    is_kept = shared.weighted_rows(sample)
    parcels = {}
    for region, (rows, beyond) in enumerate(regions.partition.spread(sample.X)):
        rows, beyond = rows[is_kept[rows]], beyond[is_kept[rows]]
        if not len(rows):
            continue
        parcel = np.empty(len(rows), _row_dtype(sample.X.shape[1]))
        parcel["X"] = sample.X[rows]
        parcel["beyond"] = beyond
        parcel["weight"] = sample.weights[rows]
        parcel["label"] = sample.labels[rows]
        parcel["row"] = first_row + rows
        if regions.is_crowded[region]:  # Copies of a row become one heavy row.
            keys = np.column_stack([parcel["X"], parcel["label"]])
            _, firsts, copy_of = np.unique(keys, return_index=True, return_inverse=True, axis=0)
            parcel = parcel[firsts]
            parcel["weight"] = np.bincount(copy_of.ravel(), sample.weights[rows])
        parcels[region] = parcel.tobytes()
    return _as_frame(parcels)


def _fit_region(
    frame: pd.DataFrame, shared: CellSettings, classes: Array, width: int
) -> tuple[Partition, list[Cell]]:
    """Unpack one region's parcels, cut it into cells, and fit them."""
    dtype = _row_dtype(width)
    parcels = [np.frombuffer(it.as_buffer(), dtype) for it in pyarrow.array(frame["rows"])]
    parcels.sort(key=lambda parcel: parcel["row"][0])  # as they arrive in any order
    X, labels, weights, beyond = (
        np.concatenate([parcel[name] for parcel in parcels])
        for name in ("X", "label", "weight", "beyond")
    )
    region = CellRows(np.arange(len(X)), beyond)
    return fit_cells(shared, Sample(X, labels, classes, weights), region, 1)


def _check_columns(model: Classifier, X: Collection, reset: bool) -> None:
    """Note, or check, the width and the names, without computing a row."""
    no_rows = X._meta if hasattr(X, "columns") else np.empty((0, *map(int, X.shape[1:])))
    validate_data(model, no_rows, skip_check_array=True, reset=reset)


def fit_collection(
    model: Classifier, X: Collection, y: ArrayLike, sample_weight: PerRow, groups: PerRow
) -> Cells:
    """Fit a `CellClassifier`'s cells on the active Dask scheduler. The model is not changed."""
    if groups is not None:
        raise ValueError("groups cannot be given with a Dask collection.")
    settings = cast(Settings, model._settings())
    check_splitter(settings, np.arange(10_000) % 2, None)  # Does it need groups?
    blocks = _blocks(X, y, sample_weight)
    model = copy.copy(model)
    _check_columns(model, X, reset=True)
    width = model.n_features_in_

    # Count the classes' rows, and settle what all cells share.
    summaries = dask.compute(*map(dask.delayed(_summarise), blocks))
    counts = [summary.sizes for summary in summaries if summary.shape[0]]
    if not counts:
        raise ValueError("X has no rows.")
    sizes = pd.concat(counts).groupby(level=0).sum()
    # Each class twice or more where it is so, for the check on their number.
    classes, _ = encode_labels(np.repeat(sizes.index.to_numpy(), sizes.clip(1, 2)))
    quiet = replace(settings, verbose=False)
    spread = _BlockSpread(blocks, summaries)
    shared = CellSettings.of(quiet, model.cell_size, classes, sizes.to_numpy(), spread, width)
    regions = _find_regions(blocks, shared, classes, width)

    # Shuffle the rows to their regions. What every task needs is put into the graph once.
    common = [dask.delayed(it, traverse=False) for it in (shared, classes, regions)]
    starts = starts_of([summary.shape[0] for summary in summaries]).tolist()
    frames = [dask.delayed(_pack)(it, *common, k) for it, k in zip(blocks, starts, strict=False)]
    divisions = list(range(len(regions.is_crowded) + 1))
    # The default shuffle has buffers that cannot spill, and starts again whenever a worker dies.
    shuffled = dd.from_delayed(frames, _as_frame({})).set_index(
        "region", divisions=divisions, shuffle_method="tasks"
    )

    # Fit each region, and join their trees to that of the regions.
    tasks = [dask.delayed(_fit_region)(it, *common[:2], width) for it in shuffled.to_delayed()]
    trees, cells = zip(*_compute(tasks, bool(settings.verbose)), strict=True)
    tree = regions.partition.grafted(trees)
    names = getattr(model, "feature_names_in_", None)
    return Cells(tree, list(chain(*cells)), classes, shared.gamma, (starts[-1], width), names)


def _compute(tasks: list[Delayed], shows_progress: bool) -> Any:
    """Compute tasks, behind the progress bar of whichever scheduler is active."""
    if shows_progress:
        from dask.diagnostics import ProgressBar
        from distributed import futures_of
        from distributed.diagnostics.progressbar import TextProgressBar

        with ProgressBar(out=sys.stderr):
            tasks = list(dask.persist(*tasks))
        futures = futures_of(tasks)
        if futures:
            with redirect_stdout(sys.stderr):
                TextProgressBar(futures)
    return dask.compute(*tasks)


# Predicting.


def _on_block(rows: Array | pd.DataFrame, model: Classifier, method: str, empty: Array) -> Any:
    """Call a method on one block, and give a frame its index back. `empty` is for no rows."""
    values = getattr(model, method)(rows) if len(rows) else empty
    if not hasattr(rows, "index"):
        return values
    if values.ndim == 1:
        return pd.Series(values, rows.index)
    return pd.DataFrame(values, rows.index, model.classes_)


def map_blocks(model: Classifier, method: str, X: Collection) -> Collection:
    """Apply a method lazily. An array gives an array, and a frame a frame or a series."""
    _check_columns(model, X, reset=False)
    n_classes = len(model.classes_)
    if method == "predict":
        empty = model.classes_[:0]
    elif method == "decision_function" and n_classes == 2:
        empty = np.empty(0)
    else:
        empty = np.empty((0, n_classes))
    # Each block is one thread's work, and the model travels once.
    alone = copy.copy(model).set_params(estimator=clone(model.estimator).set_params(n_jobs=1))
    shared = dask.delayed(alone, traverse=False)
    if hasattr(X, "columns"):
        meta = _on_block(X._meta, model, method, empty)
        return X.map_partitions(_on_block, shared, method, empty, meta=meta)
    if X.numblocks[1] > 1:
        X = X.rechunk({1: -1})
    shape = {"drop_axis": 1} if empty.ndim == 1 else {"chunks": (X.chunks[0], (n_classes,))}
    on_block = partial(_on_block, method=method, empty=empty)
    return X.map_blocks(on_block, shared, meta=empty, dtype=empty.dtype, **shape)
