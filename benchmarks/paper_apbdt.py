"""Reproduce "Advanced Probabilistic Binary Decision Tree Using SVM for large class problem"."""

import pandas as pd
from common import arguments, read, scaled, show
from protocol import FOLDS, GRID

from duelsvm import SVC, SVMSearchCV, compare

SETS = ["iris", "wine", "ecoli", "balance", "libras", "yeast", "thyroid", "satellite"]
STRATEGIES = {"OaO": "max_wins", "DAG": "ddag", "OaA": "ovr", "BDT": "bdt", "APBDT": "apbdt"}


def main():
    options = arguments(__doc__, SETS)
    summaries = []
    for name in options.only:
        X, y = read(options.data, name)
        for label, strategy in STRATEGIES.items():
            search = SVMSearchCV(SVC(strategy=strategy), GRID, cv=FOLDS).fit(*scaled(X), y)
            summaries.append(
                compare({label: search.best_estimator_}, {name: (X, y)}, cv=FOLDS).summary
            )
    results = pd.concat(summaries)
    measures = {"accuracy": ("%", 100), "fit_time": ("ms", 1e3), "predict_time": ("ms", 1e3)}
    for measure, (unit, factor) in measures.items():
        table = factor * results.pivot_table(measure, "dataset", "method", sort=False)
        table.loc["**mean**"] = table.mean()
        show(
            f"{measure.replace('_', ' ').capitalize()} at each method's best grid point, {unit}",
            table,
        )


if __name__ == "__main__":
    main()
