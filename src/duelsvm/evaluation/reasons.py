"""Why a model gave a row its class, by the user's own columns.

A row's score differs from that of a typical row. Shapley values share that difference out among
the *players*: the columns in which the row is not typical, and each of its words. A *coalition* is
a set of players, and its worth is the score of a row that has their values and is otherwise
typical. A player's share is the mean of what it adds to the worth, over the orders in which the
players could join.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import comb
from sklearn.base import BaseEstimator

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import compacted
from duelsvm.evaluation.predictions import EncodedModel, as_matrix, scores_by_class
from duelsvm.evaluation.raw_columns import RawColumns, is_polars
from duelsvm.models.classifier import Classifier
from duelsvm.search.rows import collected
from duelsvm.table.labels import class_number
from duelsvm.table.values import as_frame, match_names

MAX_EXACT = 8  # players
COALITIONS = 320  # for each row with more players, or two pairs of orders if that is more
VALUES_AT_ONCE = 2**21


class AllCoalitions:
    """Every coalition, numbered by its members' bits. They give exact shares."""

    def __init__(self, n_players: int) -> None:
        self.size = 2**n_players
        bits = (np.arange(self.size)[:, None] >> np.arange(n_players)) & 1
        self._members = bits == 1
        n_others = bits.sum(axis=1, keepdims=True) - bits
        signs = np.where(self._members, 1, -1)
        self._weights = signs / (n_players * comb(n_players - 1, n_others))

    def members(self, coalitions: Array) -> Array:
        """Mark the players in some coalitions, in an array of shape (n_coalitions, n_players)."""
        return np.asarray(self._members[coalitions])

    def shares(self, worths: Array) -> Array:
        """Give each player's share, from the worths of all the coalitions."""
        return np.asarray(worths @ self._weights)


class SampledCoalitions:
    """The coalitions along some random orders of the players, and along their mirror images.

    The steps along each order add up to the whole difference, so their means do too.
    """

    def __init__(self, n_players: int) -> None:
        n_pairs = max(2, COALITIONS // (2 * n_players))
        ranks = np.random.default_rng(0).random((n_pairs, n_players)).argsort(axis=1)
        self._ranks = np.vstack([ranks, n_players - 1 - ranks])
        self._n_steps = n_players + 1
        self.size = len(self._ranks) * self._n_steps

    def members(self, coalitions: Array) -> Array:
        """Mark the players in some coalitions, in an array of shape (n_coalitions, n_players)."""
        order, step = np.divmod(coalitions, self._n_steps)
        return np.asarray(self._ranks[order] < step[:, None])

    def shares(self, worths: Array) -> Array:
        """Give each player's share, from the worths of all the coalitions."""
        gains = np.diff(worths.reshape(-1, self._n_steps))
        return np.asarray(np.take_along_axis(gains, self._ranks, axis=1).mean(axis=0))


@lru_cache(256)
def _coalitions(n_players: int) -> AllCoalitions | SampledCoalitions:
    """Give the coalitions to score. They are the same for every row with as many players."""
    return AllCoalitions(n_players) if n_players <= MAX_EXACT else SampledCoalitions(n_players)


def _typical_row(model: EncodedModel, X: Matrix) -> Matrix:
    """Give the encoder's typical row, or else the support vectors' median, or that of `X`."""
    row = model.schema.typical_row()
    if row is not None:
        return row
    if sp.issparse(X):
        return sp.csr_array((1, X.shape[1]))
    svms = model.closed_set._record.svms if isinstance(model.closed_set, Classifier) else []
    vectors = [svm.machine.vectors[:, : X.shape[1]] for svm in svms if svm.machine.vectors.size]
    if not vectors:
        return np.median(X, axis=0, keepdims=True)
    dense = np.vstack([part.toarray() if sp.issparse(part) else part for part in vectors])
    row = np.median(dense, axis=0, keepdims=True)
    for _, step in reversed(model.whole.steps[1:]):
        row = np.asarray(step.inverse_transform(row))
    return row


class Reason(NamedTuple):
    """One column's part in one prediction. For prose, the value is its weightiest words."""

    column: str
    value: object
    typical: object
    share: float

    @property
    def in_words(self) -> str:
        """The value, beside the typical one."""
        return str(self.value) if self.typical == "" else f"{self.value} (typically {self.typical})"


class _Game(NamedTuple):
    """One row, as a game among its players."""

    number: int
    winner: int  # the number of the class whose score is shared out
    features: Array  # those that the row or the typical row stores, which the next three follow
    own: Array
    typical: Array
    player_of: Array  # -1 for a feature of no player
    players: Array  # each one's first feature


class Reasoner:
    """Gives Shapley values of the predicted class's score, in bounded memory.

    It takes a whole model, and rows as that model's first step gives them. `some_rows` serve only
    to find a typical row, if the model knows none. Given the label `toward`, it shares out that
    class's score for every row.
    """

    def __init__(
        self, model: BaseEstimator | EncodedModel, some_rows: Any, toward: object = None
    ) -> None:
        self._model = model if isinstance(model, EncodedModel) else EncodedModel(model)
        self._toward = None
        if toward is not None:
            self._toward = class_number(toward, self._model.closed_set.classes_)
        self._typical = _typical_row(self._model, as_matrix(some_rows))
        self._names = list(self._model.columns)
        self._words = self._model.schema.terms()
        self._first_word = min(self._words, default=self._typical.shape[1])

        # The features of sparse rows may be too many for a table, so they are kept sorted.
        by_column = list(self._model.columns.values())
        features = np.concatenate(by_column)
        columns = np.repeat(np.arange(len(by_column)), list(map(len, by_column)))
        order = np.argsort(features)
        self._features = features[order]
        self._columns = columns[order]

    def _columns_of(self, features: Array) -> Array:
        return np.asarray(self._columns[self._features.searchsorted(features)])

    def _game(self, X: Matrix, number: int, winner: int) -> _Game:
        if sp.issparse(X):
            both = sp.vstack([X[[number]], self._typical], format="csr")
            features = np.unique(both.indices)
            own, typical = compacted(both, features).toarray()[:, : len(features)]
        else:
            features = np.arange(X.shape[1])
            own = X[number]
            typical = self._typical[0]

        # The features of one column play as one, but each word plays alone.
        differs = (own != typical) & np.isin(features, self._features)
        moved = features[differs]
        keys = np.where(moved < self._first_word, self._columns_of(moved), len(self._names) + moved)
        _, firsts, players = np.unique(keys, return_index=True, return_inverse=True)
        player_of = np.full(len(features), -1)
        player_of[differs] = players
        return _Game(number, winner, features, own, typical, player_of, moved[firsts])

    def _coalition_rows(self, game: _Game) -> Iterator[Matrix]:
        """Give each coalition's row, in blocks."""
        coalitions = _coalitions(len(game.players))
        step = 1 + VALUES_AT_ONCE // (len(game.features) + len(self._model.closed_set.classes_))
        for start in range(0, coalitions.size, step):
            members = coalitions.members(np.arange(start, min(start + step, coalitions.size)))
            # The added column is that of player -1, whose features keep the row's own values.
            members = np.column_stack([members, np.ones(len(members), np.bool_)])
            block = np.where(members[:, game.player_of], game.own, game.typical)
            if sp.issparse(self._typical):
                block = sp.csr_array(block)
                entries = block.data, game.features[block.indices], block.indptr
                block = sp.csr_array(entries, (len(members), self._typical.shape[1]))
            yield block

    def _batches(self, X: Matrix) -> Iterator[list[tuple[_Game, Matrix]]]:
        """Gather the blocks of several rows, since threads pay only on a large batch."""
        classes = self._model.closed_set.classes_
        batch: list[tuple[_Game, Matrix]] = []
        n_values = 0
        if self._toward is None:
            winners = classes.searchsorted(self._model.predict(X))
        else:
            winners = np.full(X.shape[0], self._toward)
        for number, winner in enumerate(winners):
            game = self._game(X, number, winner)
            for block in self._coalition_rows(game):
                if n_values > VALUES_AT_ONCE:
                    yield batch
                    batch = []
                    n_values = 0
                batch.append((game, block))
                n_values += block.size + block.shape[0] * len(classes)
        yield batch

    def _worths(self, X: Matrix) -> Iterator[tuple[_Game, Array]]:
        """Give the worths of each block of coalitions, with its game."""
        for batch in self._batches(X):
            games, blocks = zip(*batch, strict=True)
            stacked = sp.vstack(blocks, format="csr") if sp.issparse(X) else np.vstack(blocks)
            ends = np.cumsum([block.shape[0] for block in blocks])
            scores = scores_by_class(self._model.closed_set, self._model.whole.finish(stacked))
            for game, own in zip(games, np.split(scores, ends[:-1]), strict=True):
                yield game, own[:, game.winner].copy()

    def shares(self, X: Matrix) -> Iterator[tuple[Array, list[tuple[int, str]]]]:
        """Give each row's share for each column, and the words that pushed it to its class.

        A word comes with its column's number, and the weightiest word is first.
        """
        for _, blocks in groupby(self._worths(X), key=lambda block: block[0].number):
            games, worths = zip(*blocks, strict=True)
            players = games[0].players
            shares = _coalitions(len(players)).shares(np.concatenate(worths))
            columns = self._columns_of(players)
            words = [
                (int(columns[k]), self._words[players[k]])
                for k in np.argsort(-shares)
                if shares[k] > 0 and players[k] in self._words
            ]
            yield np.bincount(columns, shares, len(self._names)), words

    def leading(self, X: Any, count: int) -> Iterator[list[Reason]]:
        """List, for each row, up to `count` columns that pushed it to its class."""
        X = as_matrix(X)
        decode = self._model.schema.decode
        for number, (shares, words) in enumerate(self.shares(X)):
            n_leading = min(count, np.count_nonzero(shares > 0))
            found = []
            for column in np.argsort(-shares, kind="stable")[:n_leading]:
                name = self._names[column]
                features = self._model.columns[name]
                own_words = [word for place, word in words if place == column][:3]
                value = "; ".join(own_words) or decode(X[[number]], name, features)[0]
                typical = decode(self._typical, name, features)[0]
                found.append(Reason(name, value, typical, float(shares[column])))
            yield found


def reasons(model: BaseEstimator, X: Any, toward: object = None) -> Any:
    """Give each column's share in each row's prediction.

    A row's shares add up to its predicted class's score, less the score that a typical row has for
    that class. They are Shapley values: exact if the row differs from the typical one in up to
    eight columns, and otherwise estimated with a fixed seed.

    Parameters
    ----------
    model : classifier, search or Pipeline
        Fitted, or loaded. The typical row has training's medians and commonest categories. Without
        a `TableEncoder`, it has the support vectors' medians, or zeros for sparse rows. Any other
        classifier will do too, such as a stack. Where it knows no typical values, those of `X`
        serve, so give it many rows.
    X : frame, array-like or sparse matrix of shape (n_samples, n_columns)
        As for `predict`.
    toward : label, default=None
        The class whose score is shared out for every row, in place of each row's predicted one.

    Returns
    -------
    DataFrame
        Polars' for a Polars frame, and otherwise pandas'.
        With the index and the columns of `X`. A positive share pushed the row to its class, and a
        column that the model does not use has 0. For a sparse matrix, only the model's columns.
    """
    X = collected(X)
    opened = EncodedModel(model, X)
    encoded = opened.encode(X)
    schema = opened.schema
    if encoded.shape[0] == 1 and isinstance(schema, RawColumns) and not schema.knows_training:
        raise ValueError("This model knows no typical row to compare with, so give it more rows.")
    rows = [shares for shares, _ in Reasoner(opened, encoded, toward).shares(encoded)]
    shares = pd.DataFrame(rows, columns=list(opened.columns), dtype=np.float64)
    if sp.issparse(X):
        return shares

    # The model's columns are found among the user's by name, or else by position.
    frame = as_frame(X)
    present = list(map(str, frame.columns))
    found = match_names(shares.columns, present)
    if len(found) < shares.shape[1]:
        located = opened.schema.locate(present, False, None, None)
        found = dict(zip(shares.columns, located, strict=True))
    shares = shares.rename(columns=found).reindex(columns=present, fill_value=0.0)
    if is_polars(X):
        return type(X)({name: column.to_numpy() for name, column in shares.items()})
    return shares.set_axis(frame.index).set_axis(frame.columns, axis=1)
