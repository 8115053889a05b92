"""What a second thread gives a single duel: in a fit, with probabilities, and in a search."""

from functools import partial

import numpy as np
from common import arguments, by_row, geometric_mean, race, show, split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from duelsvm import SVC, SVMSearchCV

FITTED = ["letter", "krkopt", "shuttle", "clinc150"]
SEARCHED = ["abalone", "optdigits", "satellite", "letter"]
SEARCHED_ROWS = 6000


def gain(make, X, y):
    alone, together = race(*(partial(make(n_jobs=it).fit, X, y) for it in (1, 2)), budget=8)
    return alone / together


def finish(title, rows):
    table = by_row(rows)
    table.loc["**geometric mean**"] = table.apply(geometric_mean)
    show(f"{title}: two threads over one", table)


def fits(folder):
    rows = {}
    for name in FITTED:
        X, _, y, _ = split(folder, name)
        y = y > np.unique(y)[(len(set(y)) - 1) // 2]
        kinds = {"fit": False, "with probabilities": True}
        rows[name] = {it: gain(partial(SVC, C=10, probability=kinds[it]), X, y) for it in kinds}
    finish("Fits of 10,000 rows or more", rows)


def searches(folder):
    rows = {}
    for name in SEARCHED:
        X, _, y, _ = (part[:SEARCHED_ROWS] for part in split(folder, f"{name}:two"))
        grid = {"C": np.logspace(-1, 3, 5), "gamma": np.logspace(-1, 1, 5) / X.shape[1] / X.var()}
        kinds = {
            "5 x 5 grid": (SVC(), grid),
            "no grid": (SVC(), None),
            "pipeline, no grid": (make_pipeline(StandardScaler(), SVC()), None),
        }
        rows[name] = {it: gain(partial(SVMSearchCV, *kinds[it], refit=False), X, y) for it in kinds}
    finish("Searches", rows)


if __name__ == "__main__":
    parts = {"fits": fits, "searches": searches}
    options = arguments(__doc__, parts)
    for part in options.only:
        parts[part](options.data)
