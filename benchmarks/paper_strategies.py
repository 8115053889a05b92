"""Reproduce "Enhancements of Multi-class Support Vector Machine Construction from Binary Learners
using Generalization Performance": Tables 2 to 6, Figures 10 and 11, and its error estimates.
"""  # noqa: D205

import sys
from collections import defaultdict
from itertools import permutations

import numba
import numpy as np
import pandas as pd
from common import arguments, by_row, read, scaled, show, timed
from matplotlib.figure import Figure
from sklearn.model_selection import PredefinedSplit, StratifiedKFold, cross_val_score

from duelsvm import SVC
from duelsvm.stats import paired_t_test, win_draw_loss

# The published accuracy of Max Wins: with the polynomial kernel, and with RBF.
PUBLISHED = {
    "page_blocks": (93.600, 93.567),
    "glass": (63.863, 63.143),
    "segment": (93.209, 93.351),
    "arrhythmia": (63.489, 58.048),
    "mfeat_factors": (97.242, 96.927),
    "mfeat_fourier": (82.852, 82.454),
    "mfeat_karhunen": (96.879, 96.952),
    "mfeat_zernike": (82.338, 81.825),
    "optdigits": (99.004, 98.631),
    "pendigits": (99.402, 99.315),
    "primary_tumor": (47.394, 46.508),
    "libras": (73.194, 72.373),
    "abalone": (27.614, 27.375),
    "krkopt": (53.149, 53.146),
    "spectrometer": (54.263, 51.026),
    "letter": (88.706, 90.112),
}
LARGE_GAMMA_SETS = {"page_blocks", "glass", "segment", "mfeat_zernike", "pendigits", "libras"}
LARGE_GAMMA_SETS |= {"abalone", "krkopt", "letter"}
STRATEGIES = ["ddag", "adag", "max_wins", "se", "radag", "we", "vcf"]
# Tables 2 to 5: each strategy, and the one that it is tested against.
RIVALS = [("radag", "adag"), ("se", "ddag"), ("we", "ddag"), ("vcf", "max_wins")]
RIVALS += [("radag", "max_wins"), ("we", "max_wins")]
KINDS = ("rbf", "poly")
N_ORDERS = 50_000


def kernels(name, kind):
    if kind == "poly":
        return [{"kernel": "poly", "gamma": 1, "coef0": 1, "degree": d} for d in (2, 3, 4, 5)]
    gammas = (1, 0.5, 0.1, 0.05) if name in LARGE_GAMMA_SETS else (0.1, 0.05, 0.01, 0.005)
    return [{"gamma": gamma} for gamma in gammas]


def class_orders(n_classes):
    if n_classes <= 8:
        return np.array(list(permutations(range(n_classes))), np.uint8)
    ordered = np.tile(np.arange(n_classes, dtype=np.uint8), (N_ORDERS, 1))
    return np.random.default_rng(0).permuted(ordered, axis=1)


@numba.njit(parallel=True)
def replay(winner, labels, orders):
    """Count the (row, order) pairs that DDAG and ADAG get right, 256 orders side by side."""
    right, n = np.zeros((len(labels), 2)), orders.shape[1]
    by_place = np.ascontiguousarray(orders.T)
    for row in numba.prange(len(labels)):
        wins, live = winner[row], np.empty((n, 256), np.uint8)
        for start in range(0, len(orders), 256):
            block = by_place[:, start : start + 256]
            width, size = block.shape[1], n
            first, last = np.zeros(width, np.uint8), np.full(width, n - 1, np.uint8)
            for _ in range(n - 1):
                for k in range(width):
                    stays = wins[block[first[k], k], block[last[k], k]] == block[first[k], k]
                    first[k] += not stays
                    last[k] -= stays
            live[:, :width] = block
            while size > 1:
                for place in range(size // 2):
                    for k in range(width):
                        live[place, k] = wins[live[place, k], live[size - 1 - place, k]]
                size -= size // 2
            for k in range(width):
                right[row, 0] += block[first[k], k] == labels[row]
                right[row, 1] += live[0, k] == labels[row]
    return right.sum(axis=0)


def tournaments(scores, n_classes):
    """Give each row's (classes, classes) table of winners, and each class's votes."""
    i, j = np.triu_indices(n_classes, 1)
    winner = np.full((len(scores), n_classes, n_classes), n_classes, np.uint8)
    winner[:, i, j] = winner[:, j, i] = np.where(scores > 0, i, j)
    return winner, (winner == np.arange(n_classes)[:, None]).sum(axis=2)


def accuracies(model, X, y, orders):
    """Score all strategies. An unbeaten class wins in any order, so only the rest are replayed."""
    n_classes = len(model.classes_)
    winner, votes = tournaments(model.decision_function(X), n_classes)
    own = votes[np.arange(len(y)), y]
    # To win a DAG, the true class must also win at least once.
    is_open = (votes.max(axis=1) < n_classes - 1) & (own > 0)
    dags = (own == n_classes - 1).sum() + replay(winner[is_open], y[is_open], orders) / len(orders)
    tied = votes == votes.max(axis=1, keepdims=True)  # The paper settles tied votes by lot.
    scores = {"ddag": dags[0] / len(y), "adag": dags[1] / len(y)}
    scores["max_wins"] = np.mean(tied[np.arange(len(y)), y] / tied.sum(axis=1))
    return scores | {s: model.with_strategy(s).score(X, y) for s in ("se", "radag", "we", "vcf")}


def folds(X, y):
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        yield X[train], y[train], X[test], y[test]


def fit(X, y, kernel):
    return SVC(C="svmlight", strategy="we", decision_function_shape="ovo", **kernel).fit(X, y)


def tables(folder, names, kind):
    by_fold, rows = defaultdict(list), {}
    for name in names:
        X, y = read(folder, name)
        orders = class_orders(y.max() + 1)
        per_fold = pd.DataFrame(
            pd.DataFrame(
                accuracies(fit(X, y, k), X_test, y_test, orders) for k in kernels(name, kind)
            ).mean()
            for X, y, X_test, y_test in folds(*scaled(X), y)
        )
        rows[name] = {"paper, max_wins": PUBLISHED[name][kind == "rbf"]}
        rows[name] |= (100 * per_fold[STRATEGIES].mean()).to_dict()
        rows[name] |= {
            f"{a} v {b}": paired_t_test(per_fold[a], per_fold[b]).mark for a, b in RIVALS
        }
        for strategy in STRATEGIES:
            by_fold[strategy].append(per_fold[strategy])
        print(kind, name, file=sys.stderr)
    table = by_row(rows)
    table.loc["**mean**"] = table.mean(numeric_only=True)
    show(f"Tables 2 to 5, {kind}: accuracy, %", table)
    show(f"Table 6, {kind}: wins-draws-losses of column against row", win_draw_loss(by_fold))


def letter_study(folder):
    X, y = read(folder, "letter")
    X, y, X_test, y_test = next(folds(*scaled(X), y))
    model = fit(X, y, kernels("letter", "poly")[2])  # degree 4, as in its Figure 4
    scores, (i, j) = model.decision_function(X_test), np.triu_indices(26, 1)
    is_own = (y_test[:, None] == i) | (y_test[:, None] == j)
    test_error = (((scores > 0) != (y_test[:, None] == i)) & is_own).sum(axis=0) / is_own.sum(
        axis=0
    )
    correlations = {}
    for estimate in ("cv", "support", "margin"):
        errors = model.with_strategy("we", pair_error=estimate).pair_errors_[i, j]
        correlations[estimate] = {"r": np.corrcoef(errors, test_error)[0, 1]}
    show("Correlation with a pair's test error, letter", by_row(correlations, "estimate"))

    votes = tournaments(scores, 26)[1]
    own, top = votes[np.arange(len(y_test)), y_test], votes.max(axis=1)
    risky = pd.DataFrame(
        {"rank": 1 + (votes > own[:, None]).sum(axis=1), "gap": 100 * (top - own) / top}
    )
    risky = risky[((votes >= own[:, None]).sum(axis=1) > 1) & (risky["rank"] <= 8)]
    summary = risky.groupby("rank")["gap"].agg(rows="size", least="min", most="max")
    show("Figure 10: rows whose true class has no clear lead, by its rank; its gap, %", summary, 1)

    costs, errors = {}, model.pair_errors_
    for strategy in STRATEGIES:
        other = model.with_strategy(strategy)
        other.predict(X_test)  # compiles
        played = [[errors[duel[:2]] for duel in other.explain(row)] for row in X_test[:400]]
        costs[strategy] = {
            "duels a row": np.mean(list(map(len, played))),
            "worst error played": np.mean(list(map(max, played))),
            "predict, ms": 1e3 * timed(other.predict, X_test, budget=0.5)[0],
        }
    show(
        "Figures 11 to 13: the duels played, and time",
        by_row(costs, "strategy"),
        {"worst error played": 4},
    )

    figure = Figure((10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.scatter(risky["rank"], risky["gap"], alpha=0.2)
    left.set(title="Figure 10", xlabel="rank of the true class", ylabel="votes behind the top, %")
    right.plot(np.sort(errors[i, j]), color="grey")
    for strategy, colour in (("we", "C0"), ("se", "C1")):
        right.axhline(
            costs[strategy]["worst error played"], color=colour, label=f"worst of {strategy}"
        )
    right.set(title="Figure 11", xlabel="pairs, in order", ylabel="cross-validated error")
    right.legend()
    figure.savefig("letter_figures.png")


def libras_study(folder):
    """Show how far the choice of folds alone moves the set that is farthest from the paper."""
    X, y = read(folder, "libras")
    splitters = {f"seed {k}": StratifiedKFold(5, shuffle=True, random_state=k) for k in range(5)}
    splitters["rows dealt in turn"] = PredefinedSplit(np.arange(len(y)) % 5)

    def accuracy(kind, cv):
        models = (SVC(C="svmlight", **kernel) for kernel in kernels("libras", kind))
        return 100 * np.mean([cross_val_score(model, *scaled(X), y, cv=cv) for model in models])

    rows = {k: {kind: accuracy(kind, cv) for kind in KINDS} for k, cv in splitters.items()}
    show("Max Wins on libras, by the choice of folds, %", by_row(rows, "folds"), 1)


if __name__ == "__main__":
    options = arguments(__doc__, PUBLISHED)
    for kind in KINDS:
        tables(options.data, options.only, kind)
    if "letter" in options.only:
        letter_study(options.data)
    if "libras" in options.only:
        libras_study(options.data)
