"""Quick held-out probabilities, which tell settings apart far better than accuracy does.

A held-out row is judged by the few duels in which its own class did worst. One fitted slope turns
their margins into the probability of that class, so settings of any C can be compared:

    probability = 1 / (1 + Σ exp(-slope · margin - pull · prior))
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from duelsvm.core.arrays import Array
from duelsvm.strategies.strategy import Duels

N_WORST = 3
NO_DUEL = 1e6  # the margin where a class has fewer duels than that
MAX_SLOPE = 100  # for margins of a mean square of 1, in case none is wrong


class Margins(NamedTuple):
    """How some rows' own classes did in their worst duels. Both have the shape (rows, N_WORST)."""

    scores: Array  # the duel's score, which is positive where the row's class won
    priors: Array  # the log-odds of the row's side, by the sides' sizes alone

    @classmethod
    def join(cls, parts: list["Margins"]) -> "Margins":
        """Put several sets of rows one after another."""
        scores = np.concatenate([part.scores for part in parts])
        return cls(scores, np.concatenate([part.priors for part in parts]))


class OwnDuels:
    """The duels that each class takes part in, given the classes' weights in training."""

    def __init__(self, duels: Duels, sizes: Array) -> None:
        duel_of = np.repeat(np.arange(duels.size), np.diff(duels.starts))
        is_fought = np.minimum(*duels.add_up_sides(sizes)) > 0
        self.priors = duels.log_odds(sizes)
        """Each duel's log-odds for its first side, by the sides' sizes alone."""

        # Two tables with a row for each class: its duels, and its side in each as 1 or -1.
        # The side is 0 in a duel that was not fought, and in the padding.
        sides = np.where(duels.on_first, 1, -1) * is_fought[duel_of]
        order = np.argsort(duels.classes, kind="stable")
        classes = duels.classes[order]
        columns = np.arange(len(classes)) - classes.searchsorted(classes)
        self._duels = np.zeros((len(sizes), columns.max() + 1), np.int32)
        self._sides = np.zeros_like(self._duels)
        self._duels[classes, columns] = duel_of[order]
        self._sides[classes, columns] = sides[order]

    def margins(self, scores: Array, labels: Array) -> Margins:
        """Pick each row's worst duels, from scores of shape (rows, duels) and the true classes."""
        duels = self._duels[labels]
        sides = self._sides[labels]
        own = np.where(sides, np.take_along_axis(scores, duels, 1) * sides, NO_DUEL)
        priors = self.priors[duels] * sides
        if own.shape[1] <= N_WORST:
            padding = [(0, 0), (0, N_WORST - own.shape[1])]
            return Margins(np.pad(own, padding, constant_values=NO_DUEL), np.pad(priors, padding))
        worst = np.argpartition(own, N_WORST - 1, axis=1)[:, :N_WORST]
        return Margins(np.take_along_axis(own, worst, 1), np.take_along_axis(priors, worst, 1))


class Link(NamedTuple):
    """A duel's log-odds are ``slope · score + pull · prior``."""

    slope: float
    pull: float

    def chances(self, margins: Margins) -> Array:
        """Give each row's probability of its own class."""
        log_odds = self.slope * margins.scores + self.pull * margins.priors
        odds_against = np.exp(np.minimum(-log_odds, 500)) * (margins.scores != NO_DUEL)
        return np.asarray(1 / (1 + odds_against.sum(axis=1)))


def fit_link(margins: Margins, weights: Array, uses_priors: bool) -> Link:
    """Find the link of least log-loss on weighted rows."""
    shares = weights / weights.sum()
    is_duel = margins.scores.T != NO_DUEL
    scores = margins.scores.T * is_duel
    priors = margins.priors.T if uses_priors else np.zeros_like(scores)
    unit = np.sqrt(np.sum(scores**2) / max(1, is_duel.sum())) or 1.0
    terms = np.array([scores / unit, priors])  # of shape (2, N_WORST, rows)

    def loss_and_gradient(link: Array) -> tuple[float, Array]:
        log_odds = -link[0] * terms[0] - link[1] * terms[1]
        odds = np.exp(np.minimum(log_odds, 500)) * is_duel
        total = 1 + odds.sum(axis=0)
        gradient = -np.einsum("vdr,dr->v", terms, odds * (shares / total))
        return float((shares * np.log(total)).sum()), gradient

    bounds = [(1e-3, MAX_SLOPE), (0, 2)]
    link = minimize(loss_and_gradient, [3, 1], jac=True, bounds=bounds, tol=1e-5).x
    return Link(link[0] / unit, link[1] if uses_priors else 0.0)
