"""When each strategy and learner is worth it: accuracy, probabilities, speed and label noise."""

import warnings

import numpy as np
import sklearn.svm
from common import arguments, by_row, geometric_mean, read, scaled, show, split, timed, watched
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.multiclass import OneVsRestClassifier

from duelsvm import NPSVC, SVC, SVMSearchCV, compare, density_membership

STRATEGIES = ["max_wins", "ddag", "adag", "radag", "se", "we", "vcf", "ovr", "bdt", "apbdt"]
SETS = {
    "letter": (10, 2),
    "pendigits": (10, 0.5),
    "satellite": (10, 1),
    "optdigits": (10, 0.05),
    "segment": (10, 1),
    "yeast": (1, 2),
    "libras": (10, 0.1),
    "isolet_1560": (10, 0.003),
    "plants_texture": (10, 0.05),
}
NOISY_SETS = ["segment", "optdigits", "pendigits", "satellite", "mfeat_karhunen", "vowel_indian"]
PEERS = "scikit-learn", "temperature"


def peers_with_probabilities(C, gamma):
    plain = sklearn.svm.SVC(C=C, gamma=gamma)
    return {
        "scikit-learn": sklearn.svm.SVC(C=C, gamma=gamma, probability=True, random_state=0),
        "temperature": CalibratedClassifierCV(plain, method="temperature", ensemble=False),
    }


def accuracy(folder):
    rows = {}
    for name, (C, gamma) in SETS.items():
        methods = {strategy: SVC(C=C, gamma=gamma, strategy=strategy) for strategy in STRATEGIES}
        methods["NPSVC"] = NPSVC(C=C, gamma=gamma)
        rows[name] = (100 * compare(methods, {name: read(folder, name)}).scores.iloc[0]).to_dict()
    table = by_row(rows)
    table.loc["**mean**"] = table.mean()
    show("Accuracy over 5 folds, %", table, 1)


def probabilities(folder):
    rows, times = {}, {}
    for name, (C, gamma) in SETS.items():
        X, X_test, y, y_test = split(folder, name)
        models = peers_with_probabilities(C, gamma)
        models |= {s: SVC(C=C, gamma=gamma, strategy=s, probability=True) for s in STRATEGIES}
        rows[name] = {}
        for label, model in models.items():
            with warnings.catch_warnings(action="ignore"):
                is_compared = name == "letter" and label in (*PEERS, "max_wins")
                times[name, label], _ = timed(model.fit, X, y, most=1 + 2 * is_compared, budget=60)
            rows[name][label] = log_loss(y_test, model.predict_proba(X_test), labels=model.classes_)
    table = by_row(rows)
    table.insert(2, "the better", table.iloc[:, :2].min(axis=1))
    table.loc["**geometric mean**"] = table.apply(geometric_mean)
    show("Held-out log-loss", table, 3)
    for peer in PEERS:
        ratio = times["letter", peer] / times["letter", "max_wins"]
        print(f"\nOn letter, the fit is {ratio:.1f} times faster than {peer}")


def speed(folder):
    X, X_test, y, _ = split(folder, "letter")
    plain = sklearn.svm.SVC(C=10, gamma=2)
    models = {strategy: SVC(C=10, gamma=2, strategy=strategy) for strategy in STRATEGIES}
    models |= {"NPSVC": NPSVC(C=10, gamma=2), "density": SVC(C=10, gamma=2, membership="density")}
    rows = {}
    for name, model in models.items():
        fit, _ = timed(model.fit, X, y)
        duels = np.mean([len(model.explain(row)) for row in X_test[:200]])
        predict, _ = timed(model.predict, X_test, budget=0.5)
        rows[name] = {"fit, ms": 1e3 * fit, "predict, ms": 1e3 * predict, "duels a row": duels}
    for name, model in (
        ("scikit-learn SVC", plain),
        ("its one-vs-rest", OneVsRestClassifier(plain)),
    ):
        rows[name] = {"fit, ms": 1e3 * timed(model.fit, X, y)[0]}
    show("Cost on letter", by_row(rows, "method"), 0)
    X, y = read(folder, "shuttle")
    (X,) = scaled(X)
    cost = watched(density_membership, X, y)
    print(f"\nMemberships of shuttle's {len(y):,} rows:", {k: round(v, 1) for k, v in cost.items()})


def noise(folder):
    rows = {}
    for name in NOISY_SETS:
        X, X_test, y, y_test = split(folder, name)
        rng = np.random.default_rng(0)
        others = (y + rng.integers(1, y.max() + 1, len(y))) % (y.max() + 1)
        y = np.where(rng.random(len(y)) < 0.2, others, y)
        models = {
            "C = 100": SVC(C=100),
            "with memberships": SVC(C=100, membership="density"),
            "C tuned instead": SVMSearchCV(SVC(), {"C"}),
        }
        rows[name] = {k: 100 * model.fit(X, y).score(X_test, y_test) for k, model in models.items()}
    table = by_row(rows)
    table.loc["**mean**"] = table.mean()
    show("Accuracy on clean rows after training on 20% flipped labels, %", table, 1)


if __name__ == "__main__":
    parts = {"accuracy": accuracy, "probabilities": probabilities, "speed": speed, "noise": noise}
    options = arguments(__doc__, parts)
    for part in options.only:
        parts[part](options.data)
