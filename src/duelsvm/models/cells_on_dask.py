"""Cells on Dask collections, whose rows no process holds all at once.

The rows are read three times: to count them, to draw the sample on which the space is cut into
regions, and to be shuffled to their regions. One task then cuts a region into cells and fits them.
"""

import copy
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from duelsvm.core.arrays import Array
from duelsvm.models.cell_models import Cell, Cells, Recipe, check_splitter, fit_cells
from duelsvm.models.validation import check_weights, encode_labels
from duelsvm.training.partition import Catchment, Partition, partition
from duelsvm.training.sample import Sample, gamma_of_moments, gamma_of_spread

REGION_BYTES = 2**25  # of features; a worker holds a few copies for each of its threads
MIN_REGION_CELLS, MAX_REGION_CELLS = 4, 32
REGION_BORDER = 1  # rows from beyond it for each own row, all of which must travel
SAMPLE_A_REGION = 1000
MAX_SAMPLE_BYTES = 2**27


class Block(NamedTuple):
    """Some checked rows."""

    X: Array
    y: Array
    weights: Array

    def numbered(self, classes: Array) -> Sample:
        """Give it with its labels as places among all the classes."""
        return Sample(self.X, pd.Index(classes).get_indexer(self.y), classes, self.weights)


class BlockSummary(NamedTuple):
    """What the recipe needs to know of a block."""

    shape: tuple[int, ...]
    sizes: pd.Series
    """Each label's count of the rows that have any weight."""
    weight: float
    moments: tuple[float, float]


class Regions(NamedTuple):
    """Where the shuffle sends rows."""

    partition: Partition
    is_crowded: Array
    """Whether a region is mostly copies of one row."""


def _as_array(collection: Any) -> Any:
    if not hasattr(collection, "to_dask_array"):
        return collection
    # Optimised apart, X and y would each get a shuffle of their own, and rows in another order.
    parts, shape = collection.to_delayed(optimize_graph=False), collection._meta.shape[1:]
    as_values = dask.delayed(np.asarray)
    return da.concatenate(
        [da.from_delayed(as_values(it), (np.nan, *shape), object) for it in parts]
    )


def _beside(X: Any, column: Any, name: str) -> list[Any]:
    """Cut a column into the same blocks as the rows."""
    if column is None:
        return [None] * X.numblocks[0]
    column = _as_array(column) if dask.is_dask_collection(column) else np.asarray(column)
    column = column[:, 0] if column.shape[1:] == (1,) else column
    if column.ndim != 1:
        raise ValueError(f"{name} must be one column, not of shape {column.shape}.")
    is_unsized = np.isnan([X.shape[0], column.shape[0]]).all()
    if not (is_unsized and column.numblocks[0] == X.numblocks[0]):
        column = da.from_array(column, -1) if isinstance(column, np.ndarray) else column
        X, column = (
            it.copy().compute_chunk_sizes() if np.isnan(it.size) else it for it in (X, column)
        )
        if len(X) != len(column):
            raise ValueError(f"X has {len(X):,} rows, but {name} has {len(column):,}.")
        column = column.rechunk(X.chunks[:1])
    return list(column.to_delayed(optimize_graph=False))


def _check_block(X: Any, y: Any, weights: Any) -> Block:
    if sp.issparse(X):
        raise TypeError("The blocks of a Dask array must be dense.")
    X, y = check_array(X, dtype=np.float64, order="C", ensure_min_samples=0), np.asarray(y)
    if len(X) != len(y):
        raise ValueError("X and y are partitioned differently. Take both from one frame.")
    if pd.isna(y).any():
        raise ValueError("y has missing labels.")
    if weights is not None and len(weights) == len(y) and not np.any(weights):
        return Block(X, y, np.zeros(len(y)))  # Other blocks may have some.
    return Block(X, y, check_weights(weights, len(y)))


def _blocks(X: Any, y: Any, sample_weight: Any) -> list[Any]:
    X = _as_array(X)
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, not {X.ndim}.")
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    X = X.rechunk({1: -1}) if X.numblocks[1] > 1 else X
    columns = _beside(X, y, "y"), _beside(X, sample_weight, "sample_weight")
    pieces = zip(X.to_delayed(optimize_graph=False)[:, 0], *columns, strict=True)
    return [dask.delayed(_check_block)(*piece) for piece in pieces]


def _count(block: Block) -> BlockSummary:
    sizes, weight = pd.Series(block.weights > 0).groupby(block.y).sum(), block.weights.sum()
    unlabelled = Sample(block.X, np.empty(0), np.empty(0), block.weights)
    return BlockSummary(
        block.X.shape, sizes, weight, unlabelled.moments() if weight else (0.0, 0.0)
    )


def _weighed(block: Block, measure: Callable[[Sample], Any]) -> Any:
    """Measure a block's rows, times their weight."""
    weight = block.weights.sum()
    return (
        weight * measure(Sample(block.X, np.empty(0), np.empty(0), block.weights)) if weight else 0
    )


class _BlockSpread(NamedTuple):
    """The `Spread` of all the blocks' rows together."""

    blocks: list[Any]
    summaries: list[BlockSummary]

    def scale_gamma(self) -> float:
        shares, width = np.array([it.weight for it in self.summaries]), self.summaries[0].shape[1]
        means, spreads = np.array([it.moments for it in self.summaries]).T
        mean = np.average(means, weights=shares)
        spread = np.average(spreads + width * (means - mean) ** 2, weights=shares)
        return gamma_of_moments(mean, spread, width)

    def _mean(self, measure: Callable[[Sample], Any]) -> Any:
        totals = dask.compute(*(dask.delayed(_weighed)(block, measure) for block in self.blocks))
        return sum(totals) / sum(it.weight for it in self.summaries)

    def spread_gamma(self, relation: int) -> float:
        centre = self._mean(Sample.centre)
        spread = self._mean(partial(Sample.spread_from, centre=centre, relation=relation))
        return gamma_of_spread(spread, centre, relation)


def _draw(block: Block, recipe: Recipe, classes: Array, share: float, seed: int) -> Array:
    is_drawn = np.random.default_rng(seed).random(len(block.y)) < share
    return np.asarray(block.X[is_drawn & recipe.weighted_rows(block.numbered(classes))])


def _find_regions(blocks: list[Any], recipe: Recipe, classes: Array, width: int) -> Regions:
    limits = MIN_REGION_CELLS * recipe.cell_size, MAX_REGION_CELLS * recipe.cell_size
    region_rows = int(np.clip(REGION_BYTES / 8 / width, *limits))
    if recipe.n_rows <= region_rows:
        return Regions(Partition((None,), (0.0,)), np.zeros(1, np.bool_))
    share = min(1, SAMPLE_A_REGION / region_rows, MAX_SAMPLE_BYTES / 8 / width / recipe.n_rows)
    draws = [dask.delayed(_draw)(it, recipe, classes, share, k) for k, it in enumerate(blocks)]
    X, size = np.concatenate(dask.compute(*draws)), max(2, round(share * region_rows))
    tree, regions = partition(X, Catchment.of(np.arange(len(X))), size, 1, REGION_BORDER)
    return Regions(tree, np.array([len(region.rows) > size for region in regions]))


def _record(width: int) -> np.dtype[np.void]:
    """Describe a row as it travels."""
    floats = [("X", np.float64, (width,)), ("beyond", np.float64), ("weight", np.float64)]
    return np.dtype([*floats, ("label", np.int64), ("row", np.int64)])


def _merged(rows: Array) -> Array:
    """Turn copies of a row into one heavy row."""
    keys = np.column_stack([rows["X"], rows["label"]])
    _, firsts, copy_of = np.unique(keys, return_index=True, return_inverse=True, axis=0)
    merged = rows[firsts]
    merged["weight"] = np.bincount(copy_of.ravel(), rows["weight"])
    return np.asarray(merged)


def _as_frame(parcels: dict[int, bytes]) -> pd.DataFrame:
    contents = pd.array(list(parcels.values()), pd.ArrowDtype(pyarrow.large_binary()))
    return pd.DataFrame({"region": np.array(list(parcels), np.int64), "rows": contents})


def _address(block: Block, recipe: Recipe, classes: Array, regions: Regions, first: int) -> Any:
    """Pack a block's rows into one parcel for each region. Columns would each cost the shuffle."""
    sample, parcels = block.numbered(classes), {}
    is_kept = recipe.weighted_rows(sample)
    for region, (rows, beyond) in enumerate(regions.partition.spread(sample.X)):
        rows, beyond = rows[is_kept[rows]], beyond[is_kept[rows]]
        parcel = np.empty(len(rows), _record(sample.X.shape[1]))
        parcel["X"], parcel["beyond"], parcel["row"] = sample.X[rows], beyond, first + rows
        parcel["label"], parcel["weight"] = sample.labels[rows], sample.weights[rows]
        if len(rows):
            parcels[region] = (_merged(parcel) if regions.is_crowded[region] else parcel).tobytes()
    return _as_frame(parcels)


def _fit_region(
    frame: pd.DataFrame, recipe: Recipe, classes: Array, width: int
) -> tuple[Partition, list[Cell]]:
    parcels = [np.frombuffer(it.as_buffer(), _record(width)) for it in pyarrow.array(frame["rows"])]
    parcels.sort(key=lambda parcel: parcel["row"][0])  # as they arrive in any order
    X, labels, weights, beyond = (
        np.concatenate([parcel[name] for parcel in parcels])
        for name in ("X", "label", "weight", "beyond")
    )
    whole = Catchment(np.arange(len(X)), beyond)
    return fit_cells(recipe, Sample(X, labels, classes, weights), whole, 1)


def _note_columns(model: Any, X: Any, reset: bool) -> None:
    """Note, or check, the width and the names, without computing a row."""
    shell = X._meta if hasattr(X, "columns") else np.empty((0, *map(int, X.shape[1:])))
    validate_data(model, shell, skip_check_array=True, reset=reset)


def fit_collection(model: Any, X: Any, y: Any, sample_weight: Any, groups: Any) -> Cells:
    """Fit on the active Dask scheduler."""
    if groups is not None:
        raise ValueError("groups cannot be given with a Dask collection.")
    settings, model = model._settings(), copy.copy(model)
    check_splitter(settings, np.arange(10_000) % 2, None)  # Does it need groups?
    blocks = _blocks(X, y, sample_weight)
    _note_columns(model, X, reset=True)
    summaries = list(dask.compute(*map(dask.delayed(_count), blocks)))
    if not (counted := [summary.sizes for summary in summaries if summary.shape[0]]):
        raise ValueError("X has no rows.")
    sizes, width = pd.concat(counted).groupby(level=0).sum(), model.n_features_in_
    # Each class twice or more where it is so, for the check on their number.
    classes, _ = encode_labels(np.repeat(sizes.index.to_numpy(), sizes.clip(1, 2)))
    quiet, rows = replace(settings, verbose=False), _BlockSpread(blocks, summaries)
    recipe = Recipe.of(quiet, model.cell_size, classes, sizes.to_numpy(), rows, width)
    regions = _find_regions(blocks, recipe, classes, width)
    firsts = np.cumsum([0, *(summary.shape[0] for summary in summaries)]).tolist()
    shared = [dask.delayed(it, traverse=False) for it in (recipe, classes, regions)]
    frames = [dask.delayed(_address)(it, *shared, k) for it, k in zip(blocks, firsts, strict=False)]
    divisions = list(range(len(regions.is_crowded) + 1))
    # The default shuffle has buffers that cannot spill, and starts again whenever a worker dies.
    shuffled = dd.from_delayed(frames, _as_frame({})).set_index(
        "region", divisions=divisions, shuffle_method="tasks"
    )
    tasks = [
        dask.delayed(_fit_region)(region, *shared[:2], width) for region in shuffled.to_delayed()
    ]
    trees, cells = zip(*_compute(tasks, bool(settings.verbose)), strict=True)
    tree, names = regions.partition.grafted(trees), getattr(model, "feature_names_in_", None)
    return Cells(tree, list(chain(*cells)), classes, recipe.gamma, (firsts[-1], width), names)


def _compute(tasks: list[Any], shows_progress: bool) -> Any:
    """Compute tasks, behind the progress bar of whichever scheduler is active."""
    if shows_progress:
        from dask.diagnostics import ProgressBar
        from distributed import futures_of
        from distributed.diagnostics.progressbar import TextProgressBar

        with ProgressBar(out=sys.stderr):
            tasks = list(dask.persist(*tasks))
        if futures := futures_of(tasks):
            with redirect_stdout(sys.stderr):
                TextProgressBar(futures)
    return dask.compute(*tasks)


def _on_block(rows: Any, model: Any, method: str, empty: Array) -> Any:
    values = getattr(model, method)(rows) if len(rows) else empty
    if not hasattr(rows, "index"):
        return values
    if values.ndim == 1:
        return pd.Series(values, rows.index)
    return pd.DataFrame(values, rows.index, model.classes_)


def map_blocks(model: Any, method: str, X: Any) -> Any:
    """Apply a method lazily. An array gives an array, and a frame a frame or a series."""
    _note_columns(model, X, reset=False)
    n_classes = len(model.classes_)
    is_flat = method == "predict" or (method == "decision_function" and n_classes == 2)
    empty = (
        model.classes_[:0] if method == "predict" else np.empty((0,) if is_flat else (0, n_classes))
    )
    # Each block is one thread's work, and the model travels once.
    alone = copy.copy(model).set_params(estimator=clone(model.estimator).set_params(n_jobs=1))
    shared = dask.delayed(alone, traverse=False)
    if hasattr(X, "columns"):
        meta = _on_block(X._meta, model, method, empty)
        return X.map_partitions(_on_block, shared, method, empty, meta=meta)
    X = X.rechunk({1: -1}) if X.numblocks[1] > 1 else X
    shape: Any = {"drop_axis": 1} if is_flat else {"chunks": (X.chunks[0], (n_classes,))}
    on_block = partial(_on_block, method=method, empty=empty)
    return X.map_blocks(on_block, shared, meta=empty, dtype=empty.dtype, **shape)
