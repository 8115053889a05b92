"""What a second thread gives a single duel: in a fit, with probabilities, and in a search."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from common import arguments, by_row, geometric_mean, race, show, split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from duelsvm import SVC, SVMSearchCV

FITTED = ["letter", "krkopt", "shuttle", "clinc150"]
SEARCHED = ["abalone", "optdigits", "satellite", "letter"]
SEARCHED_ROWS = 6000


def gains(kinds, X, y):
    """Give each model's gain, and the machine's: that of two fits at once, which share nothing."""

    def fit(make, n_jobs):
        make(n_jobs=n_jobs).fit(X, y)

    row, limits = {}, []
    for name, make in kinds.items():
        with ThreadPoolExecutor(2) as threads:
            both = partial(threads.map, fit, [make] * 2, [1] * 2)
            calls = partial(fit, make, 1), partial(fit, make, 2), lambda both=both: list(both())
            alone, together, two_at_once = race(*calls, budget=5)
        row[name] = alone / together
        limits.append(2 * alone / two_at_once)
    return row | {"two separate runs": geometric_mean(limits)}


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
        rows[name] = gains({it: partial(SVC, C=10, probability=kinds[it]) for it in kinds}, X, y)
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
        rows[name] = gains(
            {it: partial(SVMSearchCV, *kinds[it], refit=False) for it in kinds}, X, y
        )
    finish("Searches", rows)


if __name__ == "__main__":
    parts = {"fits": fits, "searches": searches}
    options = arguments(__doc__, parts)
    for part in options.only:
        parts[part](options.data)
