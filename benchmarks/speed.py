"""Time fit and predict beside scikit-learn and its extension by Intel, and check the answers."""

import sys
from functools import partial
from itertools import combinations

import numpy as np
import scipy.sparse as sp
import sklearn.svm
from common import arguments, by_row, geometric_mean, race, show, split
from sklearn.base import clone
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
SMALL = ["iris", "wine", "seeds", "glass", "zoo", "new_thyroid"]
EVERYDAY = [
    *("balance", "vowel_indian", "yeast", "mfeat_fourier", "mfeat_karhunen", "mfeat_zernike"),
    *("segment", "abalone", "page_blocks", "optdigits", "satellite", "thyroid"),
]
GROUPS = {
    "small": {name: {"C": 10} for name in SMALL},
    "everyday": {name: {"C": 10} for name in EVERYDAY},
    "two_classes": {f"{name}:two": {"C": 10} for name in ("abalone", "satellite", "letter")},
    "embeddings": {"clinc150": {"C": 10, "gamma": 1}},
    "suite": SUITE,
}
THREADS_FROM = 0.02  # seconds on one thread, from which a fit counts in the threads' mean
INTELEX_AGREEMENT = 0.99
MIN_AGREEMENT, MAX_OBJECTIVE_LOSS = 0.999, 1e-4


def dual_objective(model, gamma):
    """Sum Σ|β| - ½βᵀKβ over the pairs, in float64, from the public attributes alone."""
    layout = model.dual_coef_.toarray() if sp.issparse(model.dual_coef_) else model.dual_coef_
    starts, total = np.cumsum([0, *model.n_support_]), 0.0
    kernel = {"metric": model.kernel, "gamma": gamma}
    for i, j in combinations(range(len(model.classes_)), 2):
        first, second = np.arange(*starts[i : i + 2]), np.arange(*starts[j : j + 2])
        beta = np.concatenate([layout[j - 1, first], layout[i, second]])
        vectors, beta = model.support_vectors_[np.r_[first, second][beta != 0]], beta[beta != 0]
        gram = pairwise_kernels(vectors, filter_params=True, **kernel)
        total += np.abs(beta).sum() - beta @ gram @ beta / 2
    return total


def check_answers(ours, peer, data):
    labels, peer_labels = ours.predict(data.X_test), peer.predict(data.X_test)
    agreement = itself = np.mean(labels == peer_labels)
    if agreement < MIN_AGREEMENT:  # Is that more than the tolerance explains?
        tight = clone(peer).set_params(tol=1e-5).fit(data.X, data.y).predict(data.X_test)
        itself = np.mean(tight == peer_labels)
    loss = 1 - dual_objective(ours, ours.gamma_) / dual_objective(peer, ours.gamma_)
    is_sound = agreement >= itself - (1 - MIN_AGREEMENT) * 2 and (
        agreement >= MIN_AGREEMENT or itself < 1
    )
    return {
        "labels agree, %": 100 * agreement,
        "objective, relative": f"{-loss:+.0e}",
        "sound": bool(is_sound and loss < MAX_OBJECTIVE_LOSS),
    }


def lead_over_intelex(ours, data, parameters):
    """Race Intel's SVC in whichever float type is quicker for it, among those that answer right."""
    leads, labels = {"intelex fit": [], "intelex predict": []}, ours.predict(data.X_test)
    for dtype in (np.float64, np.float32):
        peer, X, X_test = IntelSVC(**parameters), data.X.astype(dtype), data.X_test.astype(dtype)
        fit = race(partial(ours.fit, data.X, data.y), partial(peer.fit, X, data.y), budget=2)
        if dtype is np.float64 or np.mean(peer.predict(X_test) == labels) > INTELEX_AGREEMENT:
            calls = partial(ours.predict, data.X_test), partial(peer.predict, X_test)
            for own, times in zip(leads.values(), (fit, race(*calls, budget=1)), strict=True):
                own.append(times[1] / times[0])
    return {name: min(each) for name, each in leads.items()}


def measure(data, parameters):
    ours, alone = (SVC(**parameters, break_ties=False, n_jobs=n_jobs) for n_jobs in (-1, 1))
    peer = sklearn.svm.SVC(**parameters)
    fit, fit_alone, peer_fit = (partial(it.fit, data.X, data.y) for it in (ours, alone, peer))
    threaded, single = race(fit, fit_alone, most=9)
    own_time, peer_time = race(fit, peer_fit, budget=6, most=50)
    row = {"scikit-learn fit, ms": 1000 * peer_time, "fit": peer_time / own_time}
    for name, rows in {"predict": data.X_test, "one row": data.X_test[:1]}.items():
        ours.predict(rows)
        own_time, peer_time = race(*(partial(it.predict, rows) for it in (ours, peer)), most=50)
        row[name] = peer_time / own_time
    row["threads"] = single / threaded if single > THREADS_FROM else np.nan
    row |= lead_over_intelex(ours, data, parameters) if IntelSVC else {}
    return row | check_answers(ours, peer, data)


def main():
    options, means, gains = arguments(__doc__, GROUPS), {}, []
    is_sound = True
    for group in options.only:
        sets = GROUPS[group].items()
        table = by_row({name: measure(split(options.data, name), given) for name, given in sets})
        digits = {"labels agree, %": 2, "threads": 2}
        show(f"{group}: times faster than scikit-learn, and than one thread", table, digits)
        means[group] = table.filter(regex="^(intelex )?(fit|predict|one row)$").apply(
            geometric_mean
        )
        gains += table["threads"].dropna().tolist()
        is_sound &= table["sound"].all()
    show("Geometric means", by_row(means, "group"), 1)
    if gains:
        print(f"\nAll threads over one: {geometric_mean(gains):.2f}, and at least {min(gains):.2f}")
    sys.exit(not is_sound)


if __name__ == "__main__":
    main()
