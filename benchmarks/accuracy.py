"""The automatic model beside boosted trees, forests and the plain recipe.

It needs ``pip install lightgbm catboost``. Every method gets the same raw rows, on all cores. The
peers take an hour, so their results are kept in ``build/peers``. Delete that to measure them again.
"""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_peers import PEERS, peer_result, plain_recipe
from accuracy_suite import SUITE, measured, suite_split, tabarena_names, tabarena_split, table
from common import Split, arguments, by_row, clinc150, geometric_mean, race, show, watched
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from duelsvm import SVC, AutoClassifier, plots, stats

SEEDS = range(3)
TREES = ["LightGBM", "CatBoost"]
LARGE = ["bank-marketing", "Diabetes130US", "GiveMeSomeCredit"]
LARGE_ROWS = 10_000
WIDE = ["mnist_5k", "clinc150", "isolet_1560", "tissue_genes"]
PLOT = Path("accuracy.png")


def beside(peers, split_name, data):
    """Measure the automatic model on one split, and give its results beside some peers'."""
    results = {"auto": measured(AutoClassifier().fit, data)}
    results |= {peer: peer_result(peer, split_name, data) for peer in peers}
    return by_row(results, "method")


def by_set(runs, measure):
    """Give a measure's mean over the splits, by set and by method."""
    return runs[measure].groupby(["set", "method"], sort=False).mean().unstack(sort=False)


def show_optimism(runs):
    gaps = by_set(runs, "best_score_")["auto"] - by_set(runs, "accuracy")["auto"]
    print(f"\nbest_score_ less held-out: {gaps.mean():+.2f}, and in size {abs(gaps).mean():.2f}")


def tabarena(folder):
    runs = {
        (name, fold): beside(TREES, f"tabarena/{name}-{fold}", tabarena_split(folder, name, fold))
        for name in tabarena_names(folder)
        for fold in range(3)
    }
    runs = pd.concat(runs, names=["set", "fold"])
    errors = by_set(runs, "error")
    seconds = by_set(runs.xs(0, level="fold"), "seconds")
    each = errors.join(seconds.add_suffix(", s"))
    show("Errors over three folds, and the first fold's time", each, dict.fromkeys(errors, 4))

    ratios = errors.rdiv(errors["auto"], axis=0)
    columns = {
        "auto's error over its, median": ratios.median(),
        "auto's wins": (ratios < 1).sum(),
        "sets over 1.1": (ratios > 1.1).sum(),
        "mean rank": errors.rank(axis=1).mean(),
        "accuracy, %": by_set(runs, "accuracy").mean(),
        "seconds": seconds.apply(geometric_mean),
    }
    show("Over TabArena's tables; the time is a geometric mean", pd.DataFrame(columns), 3)
    print(stats.friedman(-errors))
    show_optimism(runs)


def large(folder):
    rows = {}
    for name in LARGE:
        data = tabarena_split(folder, name, 0)
        model = AutoClassifier()
        rows[name] = watched(model.fit, data.X, data.y)
        rows[name]["AUC"] = roc_auc_score(data.y_test, model.predict_proba(data.X_test)[:, 1])
        rows[name]["LightGBM's"] = 1 - peer_result("LightGBM", f"tabarena/{name}-0", data)["error"]
    show("Three large tables, on the first fold", by_row(rows), {"AUC": 4, "LightGBM's": 4})


def speed(folder):
    """Time the large tables in turns with LightGBM, which is run afresh, and on one thread."""
    rows = {}
    for name in tabarena_names(folder):
        X, _, y, _ = tabarena_split(folder, name, 0)
        if len(y) <= LARGE_ROWS:
            continue
        models = (AutoClassifier(SVC(probability=True, n_jobs=n_jobs)) for n_jobs in (-1, 1))
        fits = [*(model.fit for model in models), PEERS["LightGBM"]]
        own, alone, peer = race(*(partial(fit, X, y) for fit in fits), budget=30, most=2)
        rows[name] = {"rows": len(y), "auto, s": own, "LightGBM, s": peer}
        rows[name] |= {"ratio": own / peer, "threads": alone / own}
    times = by_row(rows).astype({"rows": float})
    times.loc["**geometric mean**"] = times[["ratio", "threads"]].apply(geometric_mean)
    show("The large tables", times, {"rows": 0, "ratio": 2, "threads": 2})


def suite(folder):
    # The peers run on the first split only, as the trees take long on many classes.
    runs = {
        (name, seed): beside(
            PEERS if seed == 0 else [], f"suite/{name}-{seed}", suite_split(folder, name, seed)
        )
        for name in SUITE
        for seed in SEEDS
    }
    runs = pd.concat(runs, names=["set", "seed"])
    first = runs.xs(0, level="seed")
    accuracy, losses = by_set(first, "accuracy"), by_set(first, "log-loss")
    each = accuracy.assign(**{"auto, three splits": by_set(runs, "accuracy")["auto"]})
    show("Held-out accuracy in %", each, 1)

    columns = {
        "accuracy, %": accuracy.mean(),
        "mean rank": accuracy.rank(axis=1, ascending=False).mean(),
        "log-loss over auto's": losses.div(losses["auto"], axis=0).apply(geometric_mean),
        "seconds": by_set(first, "seconds").apply(geometric_mean),
    }
    show("On the first split; the last two are geometric means", pd.DataFrame(columns))
    print(stats.friedman(accuracy))
    plots.critical_difference(accuracy).savefig(PLOT)
    show_optimism(runs)


def quarter(X, y, seed=0):
    return Split(*train_test_split(X, y, stratify=y, random_state=seed))


def wide_splits(folder, name):
    if name == "clinc150":
        return [clinc150(folder)[0]]
    return [quarter(*table(folder, name), seed) for seed in SEEDS[: 1 if name == "mnist_5k" else 3]]


def wide(folder):
    rows = {}
    for name in WIDE:
        splits = wide_splits(folder, name)
        auto = pd.DataFrame([measured(AutoClassifier().fit, data) for data in splits]).mean()
        rows[name] = {"auto": auto["accuracy"], "its seconds": auto["seconds"]}
        for scale in ("minmax", "none"):
            fit = plain_recipe(scale, probability=False)
            scores = [fit(X, y).score(X_test, y_test) for X, X_test, y, y_test in splits]
            rows[name][scale] = 100 * np.mean(scores)
    show("Held-out accuracy in %, beside a tuned RBF kernel under two scalings", by_row(rows), 1)


def rare_and_words(folder):
    rows = {}
    for name in ("churn", "lending_club", "food_reviews"):
        splits = [quarter(*table(folder, name), seed) for seed in SEEDS]
        means = pd.DataFrame([measured(AutoClassifier().fit, data) for data in splits]).mean()
        rows[name] = {"AUC": 1 - means["error"], **means[["accuracy", "seconds"]]}
    show("Over three held-out quarters", by_row(rows), {"AUC": 3})


def noise(_):
    generators = map(np.random.default_rng, range(10))
    fits = [
        AutoClassifier().fit(it.normal(size=(200, 300)), it.integers(2, size=200))
        for it in generators
    ]
    print(f"\nOn pure noise, best_score_ averages {np.mean([it.best_score_ for it in fits]):.3f}")


def flights(folder):
    X, y = table(folder, "flights")
    rows = {}
    is_test = np.arange(len(y)) % 10 == 5
    for name, is_used in {"every tenth row": np.arange(len(y)) % 10 == 0, "all": ~is_test}.items():
        # Boosting's early stopping needs two rows of each class, and its steps diverge without L2.
        peer = HistGradientBoostingClassifier(early_stopping=False, l2_regularization=1)
        for method, model in {"auto": AutoClassifier(), "boosting": peer}.items():
            rows[f"{name}, {method}"] = watched(model.fit, X[is_used], y[is_used])
            rows[f"{name}, {method}"]["accuracy, %"] = 100 * model.score(X[is_test], y[is_test])
    show("Flights, tested on another tenth", by_row(rows), 1)


if __name__ == "__main__":
    parts = (tabarena, large, speed, suite, wide, rare_and_words, noise, flights)
    by_name = {part.__name__: part for part in parts}
    options = arguments(__doc__, by_name)
    warnings.simplefilter("ignore")
    for name in options.only:
        by_name[name](options.data)
