"""Why a model gave a row its class, by the user's own columns."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import comb

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import canonical, compacted
from duelsvm.evaluation.answers import scores_by_class
from duelsvm.models.classifier import Classifier
from duelsvm.table.pipeline import Unwrapped, intake_of, is_registered, unwrap
from duelsvm.table.values import as_frame, match_names

# A model, opened where each of the user's columns is a few features.


def as_matrix(X: Any) -> Matrix:
    """Give numbers as a dense array, or in CSR form."""
    return (
        canonical(sp.csr_array(X, dtype=np.float64))
        if sp.issparse(X)
        else np.asarray(X, np.float64)
    )


class Probe:
    """Asks a model about encoded rows, which are what its first step gives."""

    def __init__(self, model: Any) -> None:
        whole = unwrap(model)
        if not all(is_registered(step) for _, step in whole.steps):  # They may mix the columns.
            whole = Unwrapped([], "model", model, "", [])
        self.whole, self.intake = whole, intake_of(whole)
        self.columns = self.intake.output_columns()
        self.closed = getattr(whole.classifier, "estimator_", whole.classifier)
        """The classifier, without any refusal of strangers."""

    def encode(self, X: Any) -> Matrix:
        """Encode raw rows."""
        if self.whole.steps:
            return as_matrix(self.whole.steps[0][1].transform(X))
        if hasattr(X, "columns") and self.intake.names:
            X = X[self.intake.locate(list(X.columns), True, None, None)]
        return as_matrix(X)

    def scores(self, X: Matrix) -> Array:
        """Give each class's score."""
        return scores_by_class(self.closed, self.whole.finish(X))

    def winners(self, X: Matrix) -> Array:
        """Give each row's class as a number."""
        return np.asarray(
            self.closed.classes_.searchsorted(self.closed.predict(self.whole.finish(X)))
        )

    def typical_row(self, X: Matrix) -> Matrix:
        """Give the encoder's typical row, or else the support vectors' median, or that of `X`."""
        if (row := self.intake.typical_row()) is not None:
            return row
        if sp.issparse(X):
            return sp.csr_array((1, X.shape[1]))
        svms = (
            getattr(self.closed._record, "svms", []) if isinstance(self.closed, Classifier) else []
        )
        vectors = [it.machine.vectors[:, : X.shape[1]] for it in svms if it.machine.vectors.size]
        if not vectors:
            return np.median(X, axis=0, keepdims=True)
        dense = np.vstack([it.toarray() if sp.issparse(it) else it for it in vectors])
        row = np.median(dense, axis=0, keepdims=True)
        for _, step in reversed(self.whole.steps[1:]):
            row = np.asarray(step.inverse_transform(row))
        return row


# Shapley values: exact for a few players, and from mirrored orders for more.


MAX_EXACT = 8
COALITIONS = 320  # for each row, or two pairs of orders if that is more


class Exact:
    """Every coalition, numbered by its members' bits."""

    def __init__(self, n_players: int) -> None:
        self.size = 2**n_players
        self._members = (np.arange(self.size)[:, None] >> np.arange(n_players)) & 1 == 1
        others = self._members.sum(axis=1, keepdims=True) - self._members
        self._weights = np.where(self._members, 1, -1) / (n_players * comb(n_players - 1, others))

    def members(self, coalitions: Array) -> Array:
        """Mark the players in some coalitions."""
        return np.asarray(self._members[coalitions])

    def shares(self, values: Array) -> Array:
        """Give each player's share, from all the coalitions' values."""
        return np.asarray(values @ self._weights)


class Sampled:
    """The coalitions along some orders. Each order's steps add up exactly, so their means do."""

    def __init__(self, n_players: int) -> None:
        n_pairs = max(2, COALITIONS // (2 * n_players))
        ranks = np.random.default_rng(0).random((n_pairs, n_players)).argsort(axis=1)
        self._ranks, self._steps = np.vstack([ranks, n_players - 1 - ranks]), n_players + 1
        self.size = len(self._ranks) * self._steps

    def members(self, coalitions: Array) -> Array:
        """Mark the players in some coalitions."""
        order, step = np.divmod(coalitions, self._steps)
        return np.asarray(self._ranks[order] < step[:, None])

    def shares(self, values: Array) -> Array:
        """Give each player's share, from all the coalitions' values."""
        gains = np.diff(values.reshape(-1, self._steps))
        return np.asarray(np.take_along_axis(gains, self._ranks, axis=1).mean(axis=0))


@lru_cache(256)
def game_of(n_players: int) -> Exact | Sampled:
    """Give the coalitions to score. They are the same for every row with as many players."""
    return Exact(n_players) if n_players <= MAX_EXACT else Sampled(n_players)


# Sharing out the distance between a row's score and the typical row's, in bounded memory.


VALUES_AT_ONCE = 2**21
WORDS_NAMED = 3


class Reason(NamedTuple):
    """One column's part in one prediction. For prose, the value is its weightiest words."""

    column: str
    value: Any
    typical: Any
    share: float

    @property
    def in_words(self) -> str:
        """Set the value beside the typical one."""
        return f"{self.value}" + f" (typically {self.typical})" * bool(self.typical != "")


class _Row(NamedTuple):
    """A row's players: the columns in which it is not typical, and each of its words."""

    features: Array
    own: Array
    typical: Array
    player_of: Array
    """For each of those features, or -1."""
    players: Array
    """Each one's first feature."""


class Reasoner:
    """Gives Shapley values of the predicted class's score."""

    def __init__(self, probe: Probe, some_rows: Matrix) -> None:
        self._probe, self._typical = probe, probe.typical_row(some_rows)
        self._names, self._terms = list(probe.columns), probe.intake.terms()
        features, sizes = (
            np.concatenate(list(probe.columns.values())),
            list(map(len, probe.columns.values())),
        )
        order = np.argsort(features)
        self._features, self._column_of = (
            features[order],
            np.repeat(np.arange(len(sizes)), sizes)[order],
        )
        self._first_word = min(self._terms, default=some_rows.shape[1])

    def _columns_of(self, features: Array) -> Array:
        return np.asarray(self._column_of[self._features.searchsorted(features)])

    def _players(self, X: Matrix, row: int) -> _Row:
        if sp.issparse(X):
            both = sp.vstack([X[[row]], self._typical], format="csr")
            features = np.unique(both.indices)
            own, typical = compacted(both, features).toarray()[:, : len(features)]
        else:
            features, own, typical = np.arange(X.shape[1]), X[row], self._typical[0]
        differs, player_of = (
            (own != typical) & np.isin(features, self._features),
            np.full(len(own), -1),
        )
        moved = features[differs]
        keys = np.where(moved < self._first_word, self._columns_of(moved), len(self._names) + moved)
        _, firsts, player_of[differs] = np.unique(keys, return_index=True, return_inverse=True)
        return _Row(features, own, typical, player_of, moved[firsts])

    def _mixtures(self, row: _Row) -> Iterator[Matrix]:
        """Give each coalition's row, in which all other players have typical values."""
        game = game_of(len(row.players))
        step = 1 + VALUES_AT_ONCE // (len(row.features) + len(self._probe.closed.classes_))
        for at in range(0, game.size, step):
            members = game.members(np.arange(at, min(at + step, game.size)))
            is_own = np.column_stack([members, np.ones(len(members), np.bool_)])[:, row.player_of]
            mixed = np.where(is_own, row.own, row.typical)
            if sp.issparse(self._typical):
                mixed = sp.csr_array(mixed)
                entries = mixed.data, row.features[mixed.indices], mixed.indptr
                mixed = sp.csr_array(entries, (len(members), self._typical.shape[1]))
            yield mixed

    def _values(self, X: Matrix) -> Iterator[tuple[_Row, Array]]:
        """Score each row's coalitions. Small rows are scored together, which lets threads pay."""
        waiting: list[tuple[_Row, int, Matrix]] = []
        n_classes, load = len(self._probe.closed.classes_), 0

        def score_waiting() -> Iterator[tuple[_Row, Array]]:
            blocks = [block for _, _, block in waiting]
            stacked = sp.vstack(blocks, format="csr") if sp.issparse(X) else np.vstack(blocks)
            cuts = np.cumsum([block.shape[0] for block in blocks])[:-1]
            for (row, winner, _), scores in zip(
                waiting, np.split(self._probe.scores(stacked), cuts), strict=True
            ):
                yield row, scores[:, winner].copy()
            waiting.clear()

        for number, winner in enumerate(self._probe.winners(X)):
            for block in self._mixtures(row := self._players(X, number)):
                if load > VALUES_AT_ONCE:
                    yield from score_waiting()
                    load = 0
                waiting.append((row, winner, block))
                load += block.size + block.shape[0] * n_classes
        yield from score_waiting()

    def shares(self, X: Matrix) -> Iterator[tuple[Array, list[tuple[int, str]]]]:
        """Give each row's shares by column, and its words and their columns, by weight."""
        pieces: list[Array] = []
        for row, values in self._values(X):
            game, pieces = game_of(len(row.players)), [*pieces, values]
            if sum(map(len, pieces)) < game.size:
                continue
            shares, columns, pieces = (
                game.shares(np.concatenate(pieces)),
                self._columns_of(row.players),
                [],
            )
            ranked = [
                k for k in np.argsort(-shares) if shares[k] > 0 and row.players[k] in self._terms
            ]
            words = [(int(columns[k]), self._terms[row.players[k]]) for k in ranked]
            yield np.bincount(columns, shares, len(self._names)), words

    def leading(self, X: Matrix, count: int) -> Iterator[list[Reason]]:
        """List, for each row, up to so many columns that pushed it to its class."""
        decode, columns = self._probe.intake.decode, self._probe.columns
        for number, (shares, words) in enumerate(self.shares(X)):
            found, both = [], (X[[number]], self._typical)
            for place in np.argsort(-shares, kind="stable")[
                : min(count, np.count_nonzero(shares > 0))
            ]:
                name = self._names[place]
                value, typical = (decode(it, name, columns[name])[0] for it in both)
                own = [word for column, word in words if column == place][:WORDS_NAMED]
                found.append(Reason(name, "; ".join(own) or value, typical, float(shares[place])))
            yield found


def reasons(model: Any, X: Any) -> pd.DataFrame:
    """Give each column's share in each row's prediction.

    A row's shares add up to its predicted class's score, less the score that a typical row has for
    that class. They are Shapley values: exact if the row differs from the typical one in up to
    eight columns, and otherwise estimated with a fixed seed.

    Parameters
    ----------
    model : classifier, search or Pipeline
        Fitted, or loaded. The typical row has training's medians and commonest categories. Without
        a `TableEncoder`, it has the support vectors' medians, or zeros for sparse rows.
    X : frame, array-like or sparse matrix of shape (n_samples, n_columns)
        As for `predict`.

    Returns
    -------
    pandas.DataFrame
        With the index and the columns of `X`. A positive share pushed the row to its class, and a
        column that the model does not use has 0. For a sparse matrix, only the model's columns.
    """
    probe = Probe(model)
    encoded = probe.encode(X)
    rows = [shares for shares, _ in Reasoner(probe, encoded).shares(encoded)]
    shares = pd.DataFrame(rows, columns=list(probe.columns), dtype=np.float64)
    if sp.issparse(X):
        return shares
    frame = as_frame(X)
    present = list(map(str, frame.columns))
    found = match_names(shares.columns, present)
    if len(found) < shares.shape[1]:
        found = dict(
            zip(shares.columns, probe.intake.locate(present, False, None, None), strict=True)
        )
    shares = shares.rename(columns=found).reindex(columns=present, fill_value=0.0)
    return shares.set_axis(frame.index).set_axis(frame.columns, axis=1)
