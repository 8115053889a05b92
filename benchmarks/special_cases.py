"""What each special case gains: the time without it, over the time with it."""

import warnings
from functools import partial
from unittest import mock

import numpy as np
from common import arguments, by_row, geometric_mean, race, show, split
from speed import GROUPS

from duelsvm import SVC, SVMSearchCV
from duelsvm.core.machine import guessing
from duelsvm.search import trials
from duelsvm.training import settings, task

PARAMETERS = GROUPS["suite"] | GROUPS["embeddings"]
PREDICTED = ["letter", "krkopt", "usps", "mnist_5k", "clinc150"]
SEARCHED = ["abalone:two", "optdigits:two", "satellite:two", "yeast", "segment", "mfeat_karhunen"]


def gain(call, module, constant, switched_off):
    def without():
        with mock.patch.object(module, constant, switched_off):
            call()

    usual, plain = race(call, without, budget=8)
    return plain / usual


def guesses(folder):
    for name in PREDICTED:
        data = split(folder, name)
        model = SVC(**PARAMETERS[name]).fit(data.X, data.y)
        yield name, gain(partial(model.predict, data.X_test), guessing, "WORTHWHILE", 0)


def side_by_side(folder):
    for name in SEARCHED:
        X, _, y, _ = split(folder, name)
        grid = {"C": np.logspace(-1, 3, 5), "gamma": np.logspace(-1, 1, 5) / X.shape[1] / X.var()}
        yield name, gain(partial(SVMSearchCV(SVC(), grid).fit, X, y), trials, "BATCHES_AT_ONCE", 1)


def tiles(folder):
    embeddings = split(folder, "clinc150")
    random = np.random.default_rng(0)
    y = np.arange(20_000) % 400
    X = 0.3 * random.normal(size=(400, 512))[y] + random.normal(size=(len(y), 512))
    fits = {
        "clinc150": partial(SVC(**PARAMETERS["clinc150"]).fit, embeddings.X, embeddings.y),
        "400 generated classes": partial(SVC(C=10).fit, X, y),
    }
    for name, fit in fits.items():
        yield name, gain(fit, task, "TILE_OVERHEAD", np.inf)


def larger_cache(folder):
    for name in ("clinc150", "usps"):
        X, _, y, _ = split(folder, name)
        is_upper = y > np.unique(y)[(len(set(y)) - 1) // 2]
        fit = partial(SVC(C=10).fit, X, is_upper)
        yield name, gain(fit, settings, "LARGEST_CACHE", settings.USUAL_CACHE)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (guesses, side_by_side, tiles, larger_cache)}
    options = arguments(__doc__, parts)
    warnings.simplefilter("ignore")
    for part in options.only:
        gains = dict(parts[part](options.data))
        gains["**geometric mean**"] = geometric_mean(list(gains.values()))
        show(part, by_row({name: {"gain": value} for name, value in gains.items()}))
