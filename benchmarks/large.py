"""Exact fits of large sets, crowded cores, and probabilities for many classes.

It uses only the first release's interface, so that it can be run on any version.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import joblib
from common import arguments, race, split, watched

from duelsvm import SVC

LARGE = {"flights": {"C": 10, "gamma": 0.3}, "fashion_mnist": {"C": 10}}
N_AT_ONCE = 8


def exact(name, folder):
    data, model = split(folder, name), SVC(**LARGE[name])
    cost = watched(model.fit, data.X, data.y)
    print(
        f"{name}: {cost['seconds']:.1f} s, {cost['added, MB']:.0f} MB added, "
        f"{len(model.support_):,} vectors, {model.score(data.X_test, data.y_test):.2%}"
    )


def fit_once(data, n_jobs):
    SVC(C=10, gamma=2, n_jobs=n_jobs).fit(data.X, data.y)


def crowded(folder):
    data = split(folder, "letter")
    with ThreadPoolExecutor(N_AT_ONCE) as threads, joblib.Parallel(N_AT_ONCE) as processes:

        def in_threads(n_jobs):
            list(threads.map(partial(fit_once, data), [n_jobs] * N_AT_ONCE))

        def in_processes(n_jobs):
            processes(joblib.delayed(fit_once)(data, n_jobs) for _ in range(N_AT_ONCE))

        for name, run in {"threads": in_threads, "processes": in_processes}.items():
            run(1)
            every, one = race(partial(run, -1), partial(run, 1), budget=12)
            print(f"{N_AT_ONCE} fits at once in {name}: {every / one:.2f} of the time of n_jobs=1")


def probabilities(folder):
    data = split(folder, "clinc150")
    model = SVC(C=10, gamma=1, probability=True).fit(data.X, data.y)
    calls = (partial(method, data.X_test) for method in (model.predict, model.predict_proba))
    labels, shares = race(*calls, budget=8)
    print(f"clinc150: predict_proba takes {shares:.2f} s, or {shares / labels:.1f} times predict")


if __name__ == "__main__":
    parts = {name: partial(exact, name) for name in LARGE}
    parts |= {"crowded": crowded, "probabilities": probabilities}
    options = arguments(__doc__, parts)
    for part in options.only:
        parts[part](options.data)
