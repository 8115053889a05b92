"""Small seeded data sets, and plain float64 references, for all the tests."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

PAIRWISE = ["max_wins", "ddag", "adag", "radag", "se", "we", "vcf"]
STRATEGIES = [*PAIRWISE, "ovr", "bdt", "apbdt"]


def blobs(n_rows=150, n_classes=4, n_features=5, spread=1.0, seed=0):
    """Give overlapping classes: training rows, their labels, and as many fresh rows."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(n_classes, n_features))
    y = rng.permutation(np.arange(n_rows) % n_classes)
    X, fresh = centres[y] + spread * rng.normal(size=(2, n_rows, n_features))
    return X, y, fresh


def sparse_blobs(n_rows=150, n_classes=4, n_features=200, seed=0):
    """Give the same, sparse enough to stay sparse inside the library."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n_rows) % n_classes)
    chance = rng.random((n_classes, n_features)) ** 4 / 4
    X, fresh = (rng.random((2, n_rows, n_features)) < chance[y]) * rng.random(
        (2, n_rows, n_features)
    )
    return sp.csr_array(X), y, sp.csr_array(fresh)


def rbf(A, B, gamma):
    return np.exp(-gamma * ((A[:, None] - B[None]) ** 2).sum(axis=-1))


def pair_scores(model, X):
    return model.set_params(decision_function_shape="ovo").decision_function(X)


def loans(n_rows=300, seed=0):
    """Give a table with numbers, text and gaps, and its labels."""
    rng = np.random.default_rng(seed)
    income, job = (
        rng.lognormal(3, 0.5, n_rows).round(1),
        rng.choice(["fixed", "freelance", "part"], n_rows),
    )
    frame = pd.DataFrame(
        {
            "income": income,
            "job": job,
            "years": rng.integers(30, size=n_rows),
            "home": rng.choice(["own", "rent"], n_rows),
        }
    )
    risk = (
        2 * (job == "part")
        - 2 * np.log(income / 20)
        - frame["years"] / 10
        + rng.normal(size=n_rows) / 2
    )
    for name in ("income", "job"):
        frame[name] = frame[name].mask(rng.random(n_rows) < 0.05)
    return frame, np.where(risk > 0, "bad", "good")


def striped(n_rows=500, seed=0):
    """Give a table whose label turns on a few fine stripes, one town and a gap, among noise."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 8))).add_prefix("noise")
    frame["size"], frame["town"] = (
        rng.lognormal(0, 1.5, n_rows),
        rng.choice(["Bern", "Chur", "Sion"], n_rows),
    )
    frame["debt"] = np.where(rng.random(n_rows) < 0.2, np.nan, rng.integers(3, size=n_rows))
    is_a = (np.digitize(frame["size"], [0.4, 1, 2.5]) % 2 == 0) | (frame["town"] == "Bern")
    return frame, np.where(frame["debt"].isna(), "c", np.where(is_a, "a", "b"))


def reviews(n_rows=300, seed=0):
    """Give a table whose label is in one word of its prose."""
    rng, filler = np.random.default_rng(seed), [f"word{k}" for k in range(60)]
    y = rng.choice(["tasty", "stale"], n_rows)
    texts = [" ".join(rng.permutation([label, *rng.choice(filler, 7)])) for label in y]
    return pd.DataFrame({"price": rng.random(n_rows).round(2), "review": texts}), y
