"""Predictors, which answer for a fitted model on rows that have been checked.

`DuelPredictor` plays one set of duels, a bounded chunk of rows at a time and on threads.
`CostedPredictor` wraps any predictor, and answers by its probabilities and the classes' costs.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import NotFittedError

from duelsvm.core.arrays import Array, Matrix, batches, count_rows
from duelsvm.core.machine.guessing import OPEN, Guesser
from duelsvm.native.threads import count_threads, map_in_threads
from duelsvm.table.labels import check_costs
from duelsvm.table.values import listed
from duelsvm.training.parts import FittedDuels
from duelsvm.training.probabilities import Calibration
from duelsvm.training.settings import check_score_shape

# Work is counted in multiplications, of which a core does some 2e10 a second.
THREAD_WORK = 1e7  # from which a second thread pays
BALANCE_WORK = 3e8  # from which smaller chunks pay, to keep threads busy to the end
CHUNK_WORK = 2e9  # at most, so that Ctrl-C is soon heard
CHUNK_VALUES = 2**20  # input values converted at once
FEW_ROWS = 256  # which are converted at once, however wide
GUESS_WORK = 5e7  # from which guessing can pay
LAYOUT_WORK = 2000  # more, for each coefficient that the guesser must lay out
GUESSED_CLASSES = 4  # With fewer, a class's duels use nearly all the vectors.
GUESSED_VALUES = 2**22  # input values whose rows are grouped by their guesses
PROBABILITIES_AT_ONCE = 2**22
LEAST_PROBABILITY = np.finfo(np.float64).tiny
NAMES_SHOWN = 4  # of the classes on one side of a duel


class PlayedDuel(NamedTuple):
    """One duel. A side is a class in a pair, and otherwise a tuple of classes."""

    first: Any
    second: Any
    score: float
    winner: Any


def describe_side(side: object) -> str:
    """Name a class, or a group of classes by its first few."""
    if not isinstance(side, tuple):
        return str(side)
    names = [str(label) for label in side]
    if len(names) == 1:
        return names[0]
    if len(names) <= NAMES_SHOWN:
        return "{" + ", ".join(names) + "}"
    shown = names[: NAMES_SHOWN - 1]
    return "{" + ", ".join(shown) + f" and {len(names) - len(shown)} more" + "}"


@dataclass(frozen=True, repr=False)
class Explanation:
    """The duels that a strategy played for one row, in order, and the class that came of them."""

    strategy: str
    prediction: Any
    duels: tuple[PlayedDuel, ...]

    def __len__(self) -> int:
        return len(self.duels)

    def __iter__(self) -> Iterator[PlayedDuel]:
        return iter(self.duels)

    def __getitem__(self, index: int) -> PlayedDuel:
        return self.duels[index]

    def __repr__(self) -> str:
        count = "1 duel" if len(self) == 1 else f"{len(self)} duels"
        lines = [f"{self.strategy} chose {self.prediction} after {count}:"]
        matches = [f"{describe_side(duel.first)} vs {describe_side(duel.second)}" for duel in self]
        width = max(map(len, matches), default=0)
        for number, (match, duel) in enumerate(zip(matches, self.duels, strict=True), 1):
            winner = describe_side(duel.winner)
            lines.append(f"{number:>4}. {match:<{width}}  {duel.score:+8.3f}  -> {winner}")
        return "\n".join(lines)


class Predictor(Protocol):
    """Answers for rows that have been checked."""

    @property
    def answers(self) -> Array:
        """All that can be predicted: the classes, and then any label for refused rows."""

    def winners(self, X: Matrix) -> Array:
        """Give each row's place among the answers, of shape (n_rows,)."""

    def grades(self, X: Matrix) -> Array:
        """Give scores of shape (n_rows, n_classes), even if there are only two classes."""

    def decisions(self, X: Matrix) -> Array:
        """Give the scores in the shape that `decision_function` has."""

    def probabilities(self, X: Matrix) -> Array:
        """Give probabilities of shape (n_rows, n_classes)."""

    def explain(self, row: Matrix) -> Explanation:
        """List the duels behind the class of a table's only row."""


def class_scores_of(predictor: Predictor, n_classes: int, X: Matrix) -> Array:
    """Give `decision_function` a column for each class. Of two, the first has the negative."""
    return predictor.grades(X) if n_classes > 2 else np.outer(predictor.decisions(X), [-1, 1])


@dataclass(slots=True)
class DuelPredictor:
    """The `Predictor` of one set of duels."""

    fitted: FittedDuels
    answers: Array
    n_jobs: int | None
    shape: str = "ovr"  # the `decision_function_shape`
    convert: Callable[[Matrix], Matrix] = lambda rows: rows  # into what the machine reads
    width: int = 0  # the values in a converted row, if they are not the features

    def _map_rows(
        self, X: Matrix, compute: Callable[[Matrix], Array], cost: float, max_rows: float = np.inf
    ) -> Array:
        """Apply `compute` to chunks of converted rows, and join the results. `cost` is a row's."""
        n_rows = count_rows(X)
        work = n_rows * cost
        if work < THREAD_WORK and n_rows <= min(max_rows, FEW_ROWS):
            return compute(self.convert(X))

        # Share the rows among the threads, in chunks of bounded time and memory.
        n_threads = count_threads(self.n_jobs) if work >= THREAD_WORK else 1
        n_chunks = 4 * n_threads if work >= BALANCE_WORK and n_threads > 1 else n_threads
        if sp.issparse(X) and self.fitted.machine.quick.is_sparse:
            width = 1 + X.nnz // n_rows
        else:
            width = self.width or X.shape[1]
        limit = min(max_rows, max(16, CHUNK_WORK / cost), max(16, CHUNK_VALUES / width))
        step = int(min(limit, math.ceil(n_rows / n_chunks)))

        # Only a result shows its type and shape, so the first chunk to finish allocates for all.
        out: dict[str, Array] = {}

        def fill(start: int) -> None:
            values = compute(self.convert(X[start : start + step]))
            whole = out.setdefault("all", np.empty((n_rows, *values.shape[1:]), values.dtype))
            whole[start : start + step] = values

        map_in_threads(fill, range(0, n_rows, step), n_threads)
        return out["all"]

    def map_scores(self, X: Matrix, compute: Callable[[Array], Array] = np.asarray) -> Array:
        """Compute something from the rows' scores in all duels, of shape (n_rows, n_duels)."""
        scorer = self.fitted.machine.exact
        cost = 2 * scorer.cost + 8 * len(scorer.planes.coefficients)
        return self._map_rows(
            X, lambda rows: compute(scorer.scores(rows)), cost, scorer.rows_at_once
        )

    def winners(self, X: Matrix) -> Array:
        """Give each row's class as a number."""
        machine, referee = self.fitted.machine, self.fitted.referee
        if count_rows(X) == 1:
            return np.array([referee.decide_row(machine, self.convert(X))])

        def decide(rows: Matrix) -> Array:
            return self._map_rows(rows, partial(referee.decide, machine), machine.quick.cost)

        guesser = self._guesser_for(count_rows(X))
        if guesser is None:
            return decide(X)

        # A guessed class that wins all its duels settles a row. The strategy plays the others.
        n_threads = count_threads(self.n_jobs)
        winners = np.empty(X.shape[0], np.int64)
        for batch in batches(len(winners), max(FEW_ROWS, GUESSED_VALUES // X.shape[1])):
            rows = X[batch]
            winners[batch] = guesser.unbeaten(rows, n_threads)
            unsettled = np.flatnonzero(winners[batch] == OPEN)
            if len(unsettled):
                winners[batch.start + unsettled] = decide(rows[unsettled])
        return winners

    def _guesser_for(self, n_rows: int) -> Guesser | None:
        """Give the machine's guesser, if it can serve the strategy and pays for so many rows."""
        machine, referee = self.fitted.machine, self.fitted.referee
        if not (referee.family.is_pairwise and referee.definition.unbeaten_wins):
            return None
        if referee.n_classes < GUESSED_CLASSES or len(referee.entrants) != referee.n_classes:
            return None
        # Laying it out must pay too, as the model may never be asked again.
        if n_rows * machine.quick.cost < GUESS_WORK + LAYOUT_WORK * machine.coefficients.nnz:
            return None
        guesser = machine.guesser
        return guesser if guesser and guesser.pays(n_rows) else None

    def grades(self, X: Matrix) -> Array:
        """Give every class a score for each row."""
        return self.map_scores(X, self.fitted.referee.grade)

    def decisions(self, X: Matrix) -> Array:
        """Give one score for two classes, and otherwise those of the pairs or of the classes."""
        referee = self.fitted.referee
        check_score_shape(self.shape, referee.strategy, referee.n_classes)
        if referee.n_classes == 2:
            return self.map_scores(X, referee.grade_second_class)
        return self.map_scores(X) if self.shape == "ovo" else self.grades(X)

    def probabilities(self, X: Matrix) -> Array:
        """Give every class a probability for each row."""
        referee, calibration = self.fitted.referee, self.fitted.calibration
        if calibration is None and referee.definition.needs_sigmoids:
            calibration = Calibration()  # The strategy's own sigmoids are enough.
        if calibration is None:
            raise NotFittedError("This model was fitted with probability=False; fit it again.")
        return self.map_scores(X, partial(calibration.probabilities, referee))

    def explain(self, row: Matrix) -> Explanation:
        """List the duels that the strategy plays for one row."""
        referee = self.fitted.referee
        scores = self.map_scores(row)[0]
        winner, played = referee.trace(scores)
        names = self.answers.tolist()

        def name(side: Array) -> object:
            labels = tuple(names[label] for label in side)
            return labels[0] if referee.family.is_pairwise else labels

        duels = []
        for duel in played:
            first, second = map(name, referee.duels.sides(duel))
            score = float(scores[duel])
            duels.append(PlayedDuel(first, second, score, first if score > 0 else second))
        return Explanation(referee.strategy, names[winner], tuple(duels))

    def count_duels(self, X: Matrix) -> Array:
        """Count the duels that the strategy, as it is defined, plays for each row."""
        return self.map_scores(X, self.fitted.referee.count_duels)


def costs_by_class(costs: Mapping[Any, float], classes: Array) -> Array:
    """Give each class's cost, which is 1 unless it is named."""
    check_costs(costs)
    place = {label: number for number, label in enumerate(classes.tolist())}
    values = np.ones(len(classes))
    for label, cost in costs.items():
        if label not in place:
            raise ValueError(
                f"There is a cost for {label!r}, but the classes are {listed(classes.tolist())}."
            )
        if not (isinstance(cost, Real) and 0 < float(cost) < np.inf):
            raise ValueError(f"The cost of {label!r} must be a number above 0, not {cost!r}.")
        values[place[label]] = cost
    return values


class CostedPredictor:
    """A `Predictor` whose scores are log(cost · probability). The probabilities stay."""

    def __init__(self, plain: Predictor, costs: Array) -> None:
        self.plain = plain
        self.costs = costs
        self.answers = plain.answers
        self.probabilities = plain.probabilities

    def grades(self, X: Matrix) -> Array:
        """Give every class a score for each row."""
        return np.asarray(np.log(np.maximum(self.probabilities(X) * self.costs, LEAST_PROBABILITY)))

    def winners(self, X: Matrix) -> Array:
        """Give each row's class as a number."""
        chunks = (X[it] for it in batches(count_rows(X), PROBABILITIES_AT_ONCE // len(self.costs)))
        return np.concatenate([(self.probabilities(it) * self.costs).argmax(1) for it in chunks])

    def decisions(self, X: Matrix) -> Array:
        """Give the grades, or their difference for two classes. Pairs keep their own scores."""
        if len(self.costs) == 2:
            return np.diff(self.grades(X))[:, 0]
        is_of_pairs = getattr(self.plain, "shape", "ovr") == "ovo"
        return self.plain.decisions(X) if is_of_pairs else self.grades(X)

    def explain(self, row: Matrix) -> Explanation:
        """List the strategy's duels, and the class that the costs then chose."""
        played = self.plain.explain(row)
        chosen = self.answers[self.winners(row)].tolist()[0]
        return replace(played, strategy=f"{played.strategy} with costs", prediction=chosen)


def under_costs(plain: Predictor, costs: Array | None) -> Predictor:
    """Have a predictor answer by costs, if there are any."""
    return plain if costs is None else CostedPredictor(plain, costs)
