"""The automatic model beside the plain recipe, forests and boosted trees.

It needs ``pip install lightgbm catboost``. Every method gets the same raw rows, on all cores.
"""

import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_peers import PEERS, catboost, plain_recipe, searched_lightgbm
from accuracy_suite import SUITE, suite_split, table
from common import arguments, by_row, clinc150, geometric_mean, show, timed, watched
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split

from duelsvm import AutoClassifier, plots, stats

SEEDS = range(3)
SLOW_PEERS_SEEDS = [0]  # They take longer than all the others together.
WIDE = ["mnist_5k", "clinc150", "isolet_1560", "tissue_genes"]
PLOT = Path("accuracy.png")


def measured(fit, data):
    start = time.perf_counter()
    model = fit(data.X, data.y)
    seconds, predicted = time.perf_counter() - start, np.ravel(model.predict(data.X_test))
    is_known = np.isin(data.y_test, model.classes_)  # A tiny class may have no training row.
    probabilities = model.predict_proba(data.X_test[is_known])
    return {
        "accuracy": 100 * np.mean(predicted == data.y_test),
        "log-loss": log_loss(data.y_test[is_known], probabilities, labels=model.classes_),
        # The plain recipe is charged what `train` takes, which fits no probabilities.
        "seconds": getattr(model, "seconds_without_probabilities", seconds),
        "best_score_": 100 * getattr(model, "best_score_", np.nan),
    }


def one_split(data, with_slow_peers):
    results = {"auto": measured(AutoClassifier().fit, data)}
    peers = dict(PEERS)
    if with_slow_peers:
        peers["LightGBM, searched"] = searched_lightgbm(results["auto"]["seconds"])
        peers["CatBoost"] = catboost
    return by_row(results | {name: measured(fit, data) for name, fit in peers.items()}, "method")


def suite(folder):
    runs = {
        (name, seed): one_split(suite_split(folder, name, seed), seed in SLOW_PEERS_SEEDS)
        for name in SUITE
        for seed in SEEDS
    }
    summarise(pd.concat(runs, names=["set", "seed"]))


def overall(title, runs):
    """Show each set's accuracy, and the methods' means. Give the former."""
    means = runs.groupby(["set", "method"], sort=False).mean()
    accuracy, losses, seconds = (
        means[it].unstack(sort=False) for it in ("accuracy", "log-loss", "seconds")
    )
    show(f"Held-out accuracy in %, {title}", accuracy, 1)
    columns = {
        "mean accuracy, %": accuracy.mean(),
        "mean rank": accuracy.rank(axis=1, ascending=False).mean(),
        "log-loss over plain": losses.div(losses["plain"], axis=0).apply(geometric_mean),
        "seconds": seconds.apply(geometric_mean),
    }
    show("Over the suite; the last two are geometric means", pd.DataFrame(columns))
    print(stats.friedman(accuracy))
    return accuracy


def summarise(runs):
    overall("over all splits", runs[runs.index.isin(["auto", *PEERS], "method")])
    of_all = overall("with the slow peers", runs[runs.index.isin(SLOW_PEERS_SEEDS, "seed")])
    plots.critical_difference(of_all).savefig(PLOT)
    gaps = (runs["best_score_"] - runs["accuracy"]).xs("auto", level="method").groupby("set").mean()
    print(f"\nbest_score_ less held-out: {gaps.mean():+.2f}, and in size {abs(gaps).mean():.2f}")


def quarter(X, y, seed=0):
    return train_test_split(X, y, stratify=y, random_state=seed)


def wide(folder):
    rows = {}
    for name in WIDE:
        splits = (
            [clinc150(folder)[0]]
            if name == "clinc150"
            else [quarter(*table(folder, name), k) for k in SEEDS]
        )
        splits = splits[:1] if name == "mnist_5k" else splits
        fits = {"auto": AutoClassifier().fit}
        fits |= {it: plain_recipe(it, probability=False) for it in ("minmax", "none")}
        rows[name] = {
            method: 100
            * np.mean([fit(X, y).score(X_test, y_test) for X, X_test, y, y_test in splits])
            for method, fit in fits.items()
        }
    show("Held-out accuracy in %, beside a tuned RBF kernel under two scalings", by_row(rows))


def rare_and_words(folder):
    rows = {}
    for name in ("churn", "lending_club", "food_reviews"):
        for seed in SEEDS:
            X, X_test, y, y_test = quarter(*table(folder, name), seed)
            seconds, model = timed(AutoClassifier().fit, X, y, most=1)
            rows[f"{name}, split {seed}"] = {
                "AUC": roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]),
                "accuracy": model.score(X_test, y_test),
                "seconds": seconds,
            }
    show("On a held-out quarter", by_row(rows), 3)


def noise(_):
    generators = map(np.random.default_rng, range(10))
    fits = [
        AutoClassifier().fit(it.normal(size=(200, 300)), it.integers(2, size=200))
        for it in generators
    ]
    print(f"\nOn pure noise, best_score_ averages {np.mean([it.best_score_ for it in fits]):.3f}")


def flights(folder):
    (X, y), rows = table(folder, "flights"), {}
    is_test = np.arange(len(y)) % 10 == 5
    for name, is_used in {"every tenth row": np.arange(len(y)) % 10 == 0, "all": ~is_test}.items():
        # Boosting's early stopping needs two rows of each class, and its steps diverge without L2.
        peer = HistGradientBoostingClassifier(early_stopping=False, l2_regularization=1)
        for method, model in {"auto": AutoClassifier(), "boosting": peer}.items():
            rows[f"{name}, {method}"] = watched(model.fit, X[is_used], y[is_used])
            rows[f"{name}, {method}"]["accuracy, %"] = 100 * model.score(X[is_test], y[is_test])
    show("Flights, tested on another tenth", by_row(rows), 1)


if __name__ == "__main__":
    parts = {it.__name__: it for it in (suite, wide, rare_and_words, noise, flights)}
    options = arguments(__doc__, parts)
    warnings.simplefilter("ignore")
    for part in options.only:
        parts[part](options.data)
