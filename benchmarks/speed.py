"""Time fit and predict beside scikit-learn and scikit-learn-intelex, and check the answers."""

import copy
import pickle
import sys
from itertools import combinations

import numpy as np
import scipy.sparse as sp
import sklearn.svm
from common import arguments, by_row, geometric_mean, show, split, timed
from sklearn.metrics.pairwise import pairwise_kernels

from duelsvm import SVC

try:
    from sklearnex.svm import SVC as IntelSVC
except ImportError:
    IntelSVC = None

SUITE = {
    "letter": {"C": 10, "gamma": 2},
    "pendigits": {"C": 10, "gamma": 0.5},
    "satellite": {"C": 10, "gamma": 1},
    "krkopt": {"C": 10, "gamma": 2},
    "shuttle": {"C": 100, "gamma": 4},
    "usps": {"C": 10, "gamma": 0.01},
    "mnist_5k": {"C": 10, "gamma": 0.006},
    "plants_texture": {"C": 10, "gamma": 0.05},
    "news20": {"C": 10, "gamma": 1},
    "abalone": {"C": 1000, "gamma": 0.5},
    "thyroid": {"C": 1000, "gamma": 0.1},
    "satellite:linear": {"C": 10, "kernel": "linear"},
}
MID_SIZED = ["letter", "pendigits", "satellite", "optdigits"]
SETS = {**SUITE, "optdigits": {"C": 10, "gamma": 0.05}}
MIN_AGREEMENT, MAX_OBJECTIVE_LOSS = 0.999, 1e-4


def dual_objective(model, parameters):
    """Sum Σ|β| - ½βᵀKβ over the pairs, in float64, from the public attributes alone."""
    layout = model.dual_coef_.toarray() if sp.issparse(model.dual_coef_) else model.dual_coef_
    starts, total = np.cumsum([0, *model.n_support_]), 0.0
    kernel = {"metric": parameters.get("kernel", "rbf"), "gamma": parameters.get("gamma")}
    for i, j in combinations(range(len(model.classes_)), 2):
        first, second = np.arange(*starts[i : i + 2]), np.arange(*starts[j : j + 2])
        beta = np.concatenate([layout[j - 1, first], layout[i, second]])
        vectors, beta = model.support_vectors_[np.r_[first, second][beta != 0]], beta[beta != 0]
        gram = pairwise_kernels(vectors, filter_params=True, **kernel)
        total += np.abs(beta).sum() - beta @ gram @ beta / 2
    return total


def fit_and_predict(model, data):
    fit_time, model = timed(model.fit, data.X, data.y)
    return (fit_time, *timed(model.predict, data.X_test, budget=0.5, most=30))


def measure(data, parameters):
    ours, peer = SVC(**parameters, break_ties=False), sklearn.svm.SVC(**parameters)
    fit_1, predict_1, _ = fit_and_predict(copy.copy(ours).set_params(n_jobs=1), data)
    fit, predict, labels = fit_and_predict(ours, data)
    peer_fit, peer_predict, peer_labels = fit_and_predict(peer, data)
    fresh = [pickle.loads(pickle.dumps(ours)) for _ in range(5)]
    first_call, _ = timed(lambda: fresh.pop().predict(data.X_test), most=len(fresh))
    row = data.X_test[:1]
    one_row = [timed(model.predict, row, most=300)[0] for model in (peer, ours)]
    speed = {
        "scikit-learn fit, s": peer_fit,
        "fit": peer_fit / fit,
        "fit, 1 thread": peer_fit / fit_1,
        "predict": peer_predict / predict,
        "predict, 1 thread": peer_predict / predict_1,
        "first predict": peer_predict / first_call,
        "one row": one_row[0] / one_row[1],
    }
    if IntelSVC:
        intel_fit, intel_predict, _ = fit_and_predict(IntelSVC(**parameters), data)
        speed |= {"fit, intelex": intel_fit / fit, "predict, intelex": intel_predict / predict}

    agreement = itself = np.mean(labels == peer_labels)
    if agreement < MIN_AGREEMENT:  # Is that more than the tolerance explains?
        tight = sklearn.svm.SVC(**parameters, tol=1e-5).fit(data.X, data.y).predict(data.X_test)
        itself = np.mean(tight == peer_labels)
    loss = 1 - dual_objective(ours, parameters) / dual_objective(peer, parameters)
    is_sound = agreement >= itself - (1 - MIN_AGREEMENT) * 2 and (
        agreement >= MIN_AGREEMENT or itself < 1
    )
    answers = {
        "labels agree, %": 100 * agreement,
        "scikit-learn with itself, %": 100 * itself if agreement < MIN_AGREEMENT else np.nan,
        "objective, relative": f"{-loss:+.0e}",
        "sound": bool(is_sound and loss < MAX_OBJECTIVE_LOSS),
    }
    return speed, answers


def main():
    options = arguments(__doc__, SETS)
    speeds, answers, weak = {}, {}, {}
    for name in options.only:
        data = split(options.data, name.partition(":")[0])
        speeds[name], answers[name] = measure(data, SETS[name])
        print(name, {key: round(value, 2) for key, value in speeds[name].items()}, file=sys.stderr)
        if name in MID_SIZED:
            plain, we = (
                timed(SVC(**SETS[name], strategy=strategy).fit, data.X, data.y)[0]
                for strategy in ("max_wins", "we")
            )
            weak[name] = {"we fit / plain fit": we / plain}
    table = by_row(speeds)
    for title, names in (("the suite", SUITE), ("the four mid-sized", MID_SIZED)):
        if set(names) <= speeds.keys():
            table.loc[f"**{title}**"] = table.loc[list(names)].iloc[:, 1:].apply(geometric_mean)
    show("Times faster than scikit-learn (or intelex)", table, {"scikit-learn fit, s": 2})
    show("The same answers", by_row(answers))
    show("The cost of five folds for each pair", by_row(weak))
    sys.exit(not all(row["sound"] for row in answers.values()))


if __name__ == "__main__":
    main()
