"""What probabilities cost on large sets, and what sparing the work does to their log-loss."""

from functools import partial
from unittest import mock

import numpy as np
from common import arguments, by_row, geometric_mean, race, show, split
from sklearn.metrics import log_loss
from speed import GROUPS

from duelsvm import SVC
from duelsvm.training import plan

SETS = {
    **{name: GROUPS["suite"][name] for name in ("letter", "pendigits", "satellite", "krkopt")},
    **{name: GROUPS["suite"][name] for name in ("shuttle", "usps", "news20", "thyroid")},
    **GROUPS["embeddings"],
    **{f"{name}:two": {"C": 10} for name in ("satellite", "letter", "krkopt")},
}


def measure(data, parameters):
    def loss(model):
        return log_loss(data.y_test, model.predict_proba(data.X_test), labels=model.classes_)

    plain, thrifty, full = (SVC(**parameters, probability=it) for it in (False, True, True))
    times = race(*(partial(it.fit, data.X, data.y) for it in (plain, thrifty)))
    with mock.patch.object(plan, "MANY_ROWS", np.inf):
        full.fit(data.X, data.y)
    return {"plain fits": times[1] / times[0], "log-loss": loss(thrifty) / loss(full)}


if __name__ == "__main__":
    options = arguments(__doc__, SETS)
    table = by_row({name: measure(split(options.data, name), SETS[name]) for name in options.only})
    table.loc["**geometric mean**"] = table.apply(geometric_mean)
    title = "probability=True: its time, and its log-loss over that from every row of exact folds"
    show(title, table, {"plain fits": 2, "log-loss": 3})
