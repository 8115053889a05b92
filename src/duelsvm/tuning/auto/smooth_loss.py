"""A smooth score, which tells settings apart where their accuracies are equal but for chance.

A held-out row is judged by the few duels in which its own class did worst. One slope turns their
margins into the probability of that class, so settings of any C can be compared.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from duelsvm.core.arrays import Array
from duelsvm.strategies.duels import Duels

N_WORST = 3
NO_DUEL = 1e6  # the margin where a class has fewer duels than that
MAX_SLOPE = 100  # for margins of a mean square of 1, in case none is wrong


class Margins(NamedTuple):
    """For each row, its class's scores in its worst duels, and the log of its side's odds."""

    scores: Array
    priors: Array


class OwnDuels:
    """The duels that each class takes part in, against classes that had training rows."""

    def __init__(self, duels: Duels, sizes: Array) -> None:
        duel_of = np.repeat(np.arange(duels.size), np.diff(duels.starts))
        first = np.bincount(duel_of, sizes[duels.classes] * duels.on_first)
        second = duels.add_up(sizes) - first
        is_fought = (first > 0) & (second > 0)
        self.priors = np.log(np.where(is_fought, first, 1) / np.where(is_fought, second, 1))
        """Each duel's log-odds for its first side, by the sides' sizes alone."""
        order = np.argsort(duels.classes, kind="stable")
        classes = duels.classes[order]
        place = classes, np.arange(len(classes)) - classes.searchsorted(classes)
        self._duels, self._sides = np.zeros((2, len(sizes), place[1].max() + 1), np.int32)
        self._duels[place] = duel_of[order]
        self._sides[place] = (np.where(duels.on_first, 1, -1) * is_fought[duel_of])[order]

    def margins(self, scores: Array, labels: Array) -> Margins:
        """Pick from some rows' scores in all duels."""
        duels, sides = self._duels[labels], self._sides[labels]
        own = np.where(sides, np.take_along_axis(scores, duels, 1) * sides, NO_DUEL)
        priors = self.priors[duels] * sides
        if (n_short := N_WORST - own.shape[1]) >= 0:
            padding = [(0, 0), (0, n_short)]
            return Margins(np.pad(own, padding, constant_values=NO_DUEL), np.pad(priors, padding))
        worst = np.argpartition(own, N_WORST - 1, axis=1)[:, :N_WORST]
        return Margins(np.take_along_axis(own, worst, 1), np.take_along_axis(priors, worst, 1))


class Link(NamedTuple):
    """A duel's log-odds are ``slope · score + pull · prior``."""

    slope: float
    pull: float


def fit_link(margins: Margins, weights: Array, uses_priors: bool) -> tuple[Link, Array]:
    """Minimise the log-loss. Also give each row's squared shortfall from certainty."""
    is_duel, shares = margins.scores.T != NO_DUEL, weights / weights.sum()
    unit = np.sqrt(np.sum((margins.scores.T * is_duel) ** 2) / max(1, is_duel.sum())) or 1.0
    terms = np.array([margins.scores.T * is_duel / unit, margins.priors.T * uses_priors])

    def odds_against(link: Array) -> Array:
        return np.asarray(
            np.exp(np.minimum(-link[0] * terms[0] - link[1] * terms[1], 500)) * is_duel
        )

    def loss(link: Array) -> tuple[float, Array]:
        odds = odds_against(link)
        total = 1 + odds.sum(axis=0)
        gradient = -np.einsum("vdr,dr->v", terms, odds * (shares / total))
        return float((shares * np.log(total)).sum()), gradient

    bounds = [(1e-3, MAX_SLOPE), (0, 2)]
    link = minimize(loss, [3, 1], jac=True, bounds=bounds, tol=1e-5).x
    shortfall = 1 - 1 / (1 + odds_against(link).sum(axis=0))
    return Link(link[0] / unit, link[1] * uses_priors), shortfall**2
