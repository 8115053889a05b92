"""Telling strangers from known classes, and adding classes beside a fresh fit."""

import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from common import arguments, by_row, clinc150, race, read, scaled, show, split
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split

from duelsvm import SVC, OpenSetClassifier, load, save

CLINC, LETTER = {"C": 10, "gamma": 1}, {"C": 10, "gamma": 2}
TABLES = ["plants_margin", "plants_shape", "plants_texture", "letter", "pendigits", "optdigits"]


def rate(model, known, strangers):
    X, is_known = np.vstack([known, strangers]), np.arange(len(known) + len(strangers)) < len(known)
    scores = model.score_samples(X)
    return {
        "AUROC": roc_auc_score(is_known, scores),
        "AUROC of the largest probability": roc_auc_score(
            is_known, model.predict_proba(X).max(axis=1)
        ),
        "known refused": np.mean(scores[is_known] < model.threshold_),
        "strangers refused": np.mean(scores[~is_known] < model.threshold_),
    }


def with_a_fifth_as_strangers(X, y, seed):
    is_stranger = np.isin(
        y, np.random.default_rng(seed).permutation(y.max() + 1)[: (y.max() + 1) // 5]
    )
    known = X[~is_stranger], y[~is_stranger]
    X_train, X_test, y, _ = train_test_split(*known, stratify=known[1], random_state=seed)
    X_train, X_test, strangers = scaled(X_train, X_test, X[is_stranger])
    return rate(OpenSetClassifier(SVC(C=10)).fit(X_train, y), X_test, strangers)


def strangers(folder):
    data, out_of_scope = clinc150(folder)
    model = OpenSetClassifier(SVC(**CLINC)).fit(data.X, data.y)
    rows = {"clinc150": rate(model, data.X_test, out_of_scope)}
    for name in TABLES:
        X, y = read(folder, name)
        rows[name] = (
            by_row({k: with_a_fifth_as_strangers(X, y, k) for k in range(5)}).mean().to_dict()
        )
    show("At a reject rate of 0.05", by_row(rows), 3)


def grown(data, parameters, n_old):
    is_old = np.isin(data.y, np.unique(data.y)[:n_old])
    old, new = ((data.X[rows], data.y[rows]) for rows in (is_old, ~is_old))
    with tempfile.TemporaryDirectory() as scratch:
        save(SVC(**parameters, probability=True).fit(*old), path := Path(scratch, "model.npz"))
        model = load(path)
    models = {}
    with suppress(ValueError):  # Too few stand-ins are refused.
        models["stand-ins"] = model.with_classes(*new)
    models["old rows"] = model.with_classes(*new, old)
    models["fresh fit"] = SVC(**parameters, probability=True).fit(data.X, data.y)
    row = {
        "rows kept, %": 100 * len(model.support_) / is_old.sum(),
        "refused": "stand-ins" not in models,
    }
    row |= {f"{name}, %": 100 * it.score(data.X_test, data.y_test) for name, it in models.items()}
    losses = (log_loss(data.y_test, it.predict_proba(data.X_test)) for it in models.values())
    return row | {"their log-losses": ", ".join(f"{loss:.3f}" for loss in losses)}


def growth(folder):
    clinc, letter = split(folder, "clinc150"), split(folder, "letter")
    rows = {"clinc150, 100 to 150": grown(clinc, CLINC, 100)}
    rows |= {f"letter, {n_old} to 26": grown(letter, LETTER, n_old) for n_old in (17, 8, 3)}
    show("Held-out accuracy after adding classes", by_row(rows))


def one_more(folder):
    X, _, y, _ = split(folder, "clinc150")
    is_new = y == y[0]
    model = SVC(**CLINC).fit(X[~is_new], y[~is_new])
    calls = partial(model.with_classes, X[is_new], y[is_new]), partial(SVC(**CLINC).fit, X, y)
    added, fresh = race(*calls, budget=12)
    print(f"\nAdding one class to 149 takes {added:.2f} s, or {added / fresh:.3f} of a fresh fit")


if __name__ == "__main__":
    parts = {"strangers": strangers, "growth": growth, "one_more": one_more}
    options = arguments(__doc__, parts)
    for part in options.only:
        parts[part](options.data)
