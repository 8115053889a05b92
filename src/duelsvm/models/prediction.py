"""Playing trained duels on many rows: a bounded chunk at a time, on threads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import NotFittedError

from duelsvm.core.arrays import Array, Matrix, count_rows
from duelsvm.core.machine.guessing import OPEN, Guesser
from duelsvm.native.threads import count_threads, map_in_threads
from duelsvm.strategies.referee import Referee
from duelsvm.table.values import listed
from duelsvm.training.parts import FittedDuels
from duelsvm.training.probabilities import Calibration
from duelsvm.training.settings import check_score_shape

# The account of how one row was classified.


NAMES_SHOWN = 4


class PlayedDuel(NamedTuple):
    """One duel. A side is a class in a pair, and otherwise a tuple of classes."""

    first: Any
    second: Any
    score: float
    winner: Any


def as_one_row(row: Any) -> Any:
    """Make a table of a list, an array or a Series."""
    if np.ndim(row) >= 2:
        return row
    if hasattr(row, "to_frame"):
        return row.to_frame().T
    return row.reshape(1, -1) if hasattr(row, "reshape") else [row]


def describe_side(side: Any) -> str:
    """Name a class, or a group by its first few."""
    if not isinstance(side, tuple):
        return str(side)
    if len(side) == 1:
        return str(side[0])
    more = f" and {len(side) - NAMES_SHOWN + 1} more" if len(side) > NAMES_SHOWN else ""
    return "{" + ", ".join(map(str, side[: NAMES_SHOWN - bool(more)])) + more + "}"


@dataclass(frozen=True, repr=False)
class Explanation:
    """The duels that a strategy played for one row, in order, and the class that came of them."""

    strategy: str
    prediction: Any
    duels: tuple[PlayedDuel, ...]

    def __len__(self) -> int:
        return len(self.duels)

    def __iter__(self) -> Any:
        return iter(self.duels)

    def __getitem__(self, index: int) -> PlayedDuel:
        return self.duels[index]

    def __repr__(self) -> str:
        matches = [f"{describe_side(duel.first)} vs {describe_side(duel.second)}" for duel in self]
        width = max(map(len, matches), default=0)
        lines = [
            f"{number:>4}. {match:<{width}}  {duel.score:+8.3f}  -> {describe_side(duel.winner)}"
            for number, (match, duel) in enumerate(zip(matches, self.duels, strict=True), 1)
        ]
        count = f"{len(self)} duel{'s' * (len(self) != 1)}"
        return "\n".join([f"{self.strategy} chose {self.prediction} after {count}:", *lines])


def explain_scores(referee: Referee, scores: Array, classes: Array) -> Explanation:
    """Replay the strategy on one row's duel scores."""
    winner, played = referee.trace(scores)
    names, duels = classes.tolist(), []
    for duel in played:
        first, second = (
            tuple(names[label] for label in side) for side in referee.duels.sides(duel)
        )
        sides = (first[0], second[0]) if referee.family.is_pairwise else (first, second)
        score = float(scores[duel])
        duels.append(PlayedDuel(sides[0], sides[1], score, sides[0 if score > 0 else 1]))
    return Explanation(referee.strategy, names[winner], tuple(duels))


# What answers for a fitted model.


class Predictor(Protocol):
    """Answers for rows that have been checked."""

    @property
    def answers(self) -> Array:
        """List all that can be predicted: the classes, and then any label for strangers."""

    def winners(self, X: Any) -> Array:
        """Give each row's place among the answers."""

    def grades(self, X: Any) -> Array:
        """Give every class a score for each row, even if there are only two."""

    def decisions(self, X: Any) -> Array:
        """Give the scores in the shape that `decision_function` has."""

    def probabilities(self, X: Any) -> Array:
        """Give every class a probability for each row."""

    def explain(self, row: Any) -> Explanation:
        """List the duels behind one row's class."""


# Work is counted in multiplications, of which a core does some 2e10 a second.
THREAD_WORK = 1e7  # from which a second thread pays
BALANCE_WORK = 3e8  # from which smaller chunks pay, to keep threads busy to the end
CHUNK_WORK = 2e9  # at most, so that Ctrl-C is soon heard
CHUNK_VALUES = 2**20  # input values converted at once
GUESS_WORK, LAYOUT_WORK = 5e7, 2000  # from which guessing can pay, and more for each coefficient
GUESSED_CLASSES = 4  # With fewer, a class's duels use nearly all the vectors.
GUESSED_VALUES = 2**22  # input values whose rows are grouped by their guesses
FEW_ROWS = 256  # which are converted at once, however wide


@dataclass(slots=True)
class DuelPredictor:
    """The `Predictor` of one set of duels."""

    fitted: FittedDuels
    answers: Array
    n_jobs: int | None
    shape: str = "ovr"
    convert: Callable[[Any], Matrix] = lambda rows: rows
    """Turns some checked rows into what the machine reads."""
    width: int = 0
    """The values in a converted row, if they are not the features."""

    def _map_rows(
        self, X: Any, compute: Callable[[Matrix], Array], cost: float, max_rows: float = np.inf
    ) -> Array:
        n_rows = count_rows(X)
        if n_rows * cost < THREAD_WORK and n_rows <= min(max_rows, FEW_ROWS):
            return compute(self.convert(X))
        n_threads = count_threads(self.n_jobs) if n_rows * cost >= THREAD_WORK else 1
        n_chunks = n_threads * (1 if n_rows * cost < BALANCE_WORK or n_threads == 1 else 4)
        stays_sparse = sp.issparse(X) and self.fitted.machine.quick.is_sparse
        width = 1 + X.nnz // n_rows if stays_sparse else self.width or X.shape[1]
        limit = min(max_rows, max(16, CHUNK_WORK / cost), max(16, CHUNK_VALUES / width))
        step = int(min(limit, -(-n_rows // n_chunks)))
        out: dict[str, Array] = {}

        def do_chunk(start: int) -> None:
            values = compute(self.convert(X[start : start + step]))
            shape = (n_rows, *values.shape[1:])
            out.setdefault("all", np.empty(shape, values.dtype))[start : start + step] = values

        map_in_threads(do_chunk, range(0, n_rows, step), n_threads)
        return out["all"]

    def map_scores(self, X: Any, compute: Callable[[Array], Array] = np.asarray) -> Array:
        """Compute something from each row's scores in all duels."""
        scorer = self.fitted.machine.exact
        cost = 2 * scorer.cost + 8 * len(scorer.planes.coefficients)
        return self._map_rows(
            X, lambda rows: compute(scorer.scores(rows)), cost, scorer.rows_at_once
        )

    def winners(self, X: Any) -> Array:
        """Give each row's class as a number."""
        machine, referee = self.fitted.machine, self.fitted.referee
        if count_rows(X) == 1:
            return np.array([referee.decide_row(machine, self.convert(X))])
        decide = partial(
            self._map_rows, compute=partial(referee.decide, machine), cost=machine.quick.cost
        )
        if not (guesser := self._guesser_for(X)):
            return decide(X)
        n_threads, winners = count_threads(self.n_jobs), np.empty(X.shape[0], np.int64)
        step = max(FEW_ROWS, GUESSED_VALUES // X.shape[1])
        for start in range(0, len(winners), step):
            rows, own = X[start : start + step], winners[start : start + step]
            own[:] = guesser.unbeaten(rows, n_threads)
            if len(left := np.flatnonzero(own == OPEN)):
                own[left] = decide(rows[left])
        return winners

    def _guesser_for(self, X: Any) -> Guesser | None:
        """Give the machine's guesser, if it can serve the strategy and pays for so many rows."""
        machine, referee, n_rows = self.fitted.machine, self.fitted.referee, count_rows(X)
        is_for_pairs = referee.family.is_pairwise and referee.definition.unbeaten_wins
        if not (is_for_pairs and GUESSED_CLASSES <= referee.n_classes == len(referee.entrants)):
            return None
        # Laying it out must pay too, as the model may never be asked again.
        layout = GUESS_WORK + LAYOUT_WORK * machine.coefficients.nnz
        if n_rows * machine.quick.cost < layout:
            return None
        return guesser if (guesser := machine.guesser) and guesser.pays(n_rows) else None

    def grades(self, X: Any) -> Array:
        """Give every class a score for each row."""
        return self.map_scores(X, self.fitted.referee.grade)

    def decisions(self, X: Any) -> Array:
        """Give one score for two classes, and otherwise those of the pairs or of the classes."""
        referee = self.fitted.referee
        check_score_shape(self.shape, referee.strategy, referee.n_classes)
        if referee.n_classes == 2:
            return self.map_scores(X, referee.grade_second_class)
        return self.map_scores(X) if self.shape == "ovo" else self.grades(X)

    def probabilities(self, X: Any) -> Array:
        """Give every class a probability for each row."""
        referee, calibration = self.fitted.referee, self.fitted.calibration
        calibration = calibration or (Calibration() if referee.definition.needs_sigmoids else None)
        if calibration is None:
            raise NotFittedError("This model was fitted with probability=False; fit it again.")
        return self.map_scores(X, partial(calibration.probabilities, referee))

    def explain(self, row: Any) -> Explanation:
        """List the duels that the strategy plays for one row."""
        return explain_scores(self.fitted.referee, self.map_scores(row)[0], self.answers)

    def count_duels(self, X: Any) -> Array:
        """Count the duels that the strategy, as it is defined, plays for each row."""
        return self.map_scores(X, self.fitted.referee.count_duels)


def class_scores_of(predictor: Predictor, n_classes: int, X: Any) -> Array:
    """Give `decision_function` a column for each class. Of two, the first has the negative."""
    return predictor.grades(X) if n_classes > 2 else np.outer(predictor.decisions(X), [-1, 1])


# Answering with the class whose cost, times its probability, is the largest.


VALUES_AT_ONCE = 2**22
LEAST_PROBABILITY = np.finfo(np.float64).tiny


def costs_by_class(costs: Any, classes: Array) -> Array:
    """Give each class's cost, which is 1 unless it is named."""
    if not isinstance(costs, Mapping):
        raise TypeError(f"costs must map labels to numbers, as in {{'bad': 5}}, not {costs!r}.")
    place, values = {label: k for k, label in enumerate(classes.tolist())}, np.ones(len(classes))
    for label, cost in costs.items():
        if label not in place:
            raise ValueError(
                f"There is a cost for {label!r}, but the classes are {listed(classes.tolist())}."
            )
        if not (isinstance(cost, Real) and 0 < float(cost) < np.inf):
            raise ValueError(f"The cost of {label!r} must be a number above 0, not {cost!r}.")
        values[place[label]] = cost
    return values


@dataclass(frozen=True)
class CostedPredictor:
    """A `Predictor` whose scores are log(cost · probability). The probabilities stay."""

    plain: Predictor
    costs: Array

    @property
    def answers(self) -> Array:
        """List the classes."""
        return self.plain.answers

    def probabilities(self, X: Any) -> Array:
        """Give the probabilities, which no cost changes."""
        return self.plain.probabilities(X)

    def grades(self, X: Any) -> Array:
        """Give every class a score for each row."""
        return np.asarray(np.log(np.maximum(self.probabilities(X) * self.costs, LEAST_PROBABILITY)))

    def winners(self, X: Any) -> Array:
        """Give each row's class as a number."""
        step = VALUES_AT_ONCE // len(self.costs)
        chunks = (X[at : at + step] for at in range(0, count_rows(X), step))
        return np.concatenate([(self.probabilities(it) * self.costs).argmax(1) for it in chunks])

    def decisions(self, X: Any) -> Array:
        """Give the grades, or their difference for two classes. Pairs keep their own scores."""
        if len(self.costs) == 2:
            return np.diff(self.grades(X))[:, 0]
        is_of_pairs = getattr(self.plain, "shape", "ovr") == "ovo"
        return self.plain.decisions(X) if is_of_pairs else self.grades(X)

    def explain(self, row: Any) -> Explanation:
        """List the strategy's duels, and the class that the costs then chose."""
        played, chosen = self.plain.explain(row), self.answers[self.winners(row)].tolist()[0]
        return replace(played, strategy=f"{played.strategy} with costs", prediction=chosen)


def under_costs(plain: Predictor, fitted: Any) -> Predictor:
    """Have a predictor answer by the costs in a model's record, if it has any."""
    costs = getattr(fitted, "costs", None)
    return plain if costs is None else CostedPredictor(plain, costs)
