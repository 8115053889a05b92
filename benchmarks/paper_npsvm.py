"""Reproduce "Directed acyclic graph fuzzy nonparallel support vector machine": Tables 3 to 5."""

import warnings

import pandas as pd
from common import arguments, by_row, read, scaled, show
from protocol import FOLDS, GRID
from sklearn.base import clone

from duelsvm import NPSVC, SVC, SVMSearchCV, compare
from duelsvm.plots import critical_difference
from duelsvm.stats import bonferroni_dunn, friedman

SETS = ["soybean_small", "zoo", "iris", "wine", "seeds", "glass", "ecoli", "dermatology"]
SETS += ["vowel_indian", "yeast"]
MODELS = {
    "OVO-SVM": SVC(),
    "DAG-SVM": SVC(strategy="ddag"),
    "OVO-NPSVM": NPSVC(plane_distance="geometric"),
    "OVO-F-NPSVM": NPSVC(plane_distance="geometric", membership="density"),
    "DAG-NPSVM": NPSVC(plane_distance="geometric", strategy="ddag"),
    "DAG-F-NPSVM": NPSVC(plane_distance="geometric", strategy="ddag", membership="density"),
}
PUBLISHED_MEANS = [86.59, 86.67, 89.66, 90.24, 89.74, 90.41]


def report(protocol, scores):
    table = 100 * scores
    table.loc["**mean**"], table.loc["the paper's mean"] = table.mean(), PUBLISHED_MEANS
    if len(scores) < 2:
        return show(f"Table 3, {protocol}", table)
    test, ranking = friedman(scores), bonferroni_dunn(scores, alpha=0.1)
    table.loc["mean rank"] = test.mean_ranks
    show(f"Tables 3 and 5, {protocol}: accuracy, %", table.rename_axis("set"))
    print(f"\nχ² = {test.chi2:.2f}, F = {test.f:.2f}, p = {test.p_value:.2g}, ", end="")
    print(f"critical difference {ranking.critical_difference:.3f}")
    return critical_difference(scores, alpha=0.1).savefig(f"npsvm_{protocol.split()[0]}.png")


def main():
    options = arguments(__doc__, SETS)
    datasets = {name: read(options.data, name) for name in options.only}
    best, costs = {}, []
    for name, (X, y) in datasets.items():
        searches = {
            label: SVMSearchCV(model, GRID, cv=FOLDS, refit=False).fit(*scaled(X), y)
            for label, model in MODELS.items()
        }
        best[name] = {label: search.best_score_ for label, search in searches.items()}
        tuned = {k: clone(MODELS[k]).set_params(**s.best_params_) for k, s in searches.items()}
        costs.append(compare(tuned, {name: (X, y)}, cv=FOLDS).summary)
    report("best of the grid", by_row(best))
    means = pd.concat(costs).groupby("method", sort=False)[["fit_time", "predict_time"]].mean()
    show("Tables 3 and 4: mean times for a fold, ms", 1e3 * means)
    report("nested cross-validation", compare(MODELS, datasets, cv=FOLDS, tune=GRID).scores)


if __name__ == "__main__":
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        main()
