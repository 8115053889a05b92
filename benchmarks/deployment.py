"""The exports' answers and speed beside skl2onnx's, and what compressing costs and gains."""

import pickle
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import skl2onnx
import sklearn.svm
from common import arguments, by_row, race, show, split, timed
from speed import SUITE

from duelsvm import SVC, compress
from duelsvm.export import to_c, to_onnx

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from exports import run_c, run_onnx

COMPRESSED = {"letter": (SUITE["letter"], 800), "fashion_mnist": ({"C": 10}, 1880)}


def agreement(model, X):
    X, row = X.astype(np.float32), {}
    with tempfile.TemporaryDirectory() as folder:
        results = {
            "ONNX": run_onnx(to_onnx(model), X),
            "C": run_c(to_c(model), X, Path(folder), ["-O2"]),
        }
    for name, (labels, shares) in results.items():
        row[f"{name}: labels equal, %"] = 100 * np.mean(labels == model.predict(X))
        if shares is not None:
            row[f"{name}: largest difference"] = (
                f"{np.abs(shares - model.predict_proba(X)).max():.0e}"
            )
    return row


def answers(folder):
    rows = {}
    for name in ("letter", "pendigits", "plants_texture"):
        X, X_test, y, _ = split(folder, name)
        # Mixtures of three rows belong to no class, so their votes often tie.
        mixed = X[np.random.default_rng(0).integers(len(X), size=(3, 2000))].mean(axis=0)
        for offset, probability in [(0, False), (0, True), (10_000, False), (10_000, True)]:
            model = SVC(**SUITE[name], probability=probability).fit(X + offset, y)
            case = name + f", offset by {offset:,}" * bool(offset) + ", probabilities" * probability
            rows[case] = agreement(model, np.vstack([X_test[:2000], mixed]) + offset)
            votes = np.sort(model.decision_function(mixed + offset).round(), axis=1)
            rows[case]["tied mixtures, %"] = 100 * np.mean(votes[:, -1] == votes[:, -2])
    show("Held-out rows and mixtures of rows", by_row(rows))


def speed(folder):
    X, X_test, y, _ = split(folder, "letter")
    rows, batch = {}, X_test.astype(np.float32)
    for probability in (False, True):
        ours, peer = (
            it(**SUITE["letter"], probability=probability).fit(X, y)
            for it in (SVC, sklearn.svm.SVC)
        )
        graphs = to_onnx(ours), skl2onnx.to_onnx(peer, batch[:1], options={"zipmap": False})
        sessions = [onnxruntime.InferenceSession(graph.SerializeToString()) for graph in graphs]
        own, theirs = race(*(partial(it.run, None, {"X": batch}) for it in sessions), budget=15)
        case = "with probabilities" if probability else "labels"
        rows[case] = {"duelsvm, s": own, "skl2onnx, s": theirs, "times faster": theirs / own}
    show(f"{len(batch):,} rows of letter in onnxruntime", by_row(rows, ""), 2)


def compression(folder, name):
    (parameters, n_vectors), (X, X_test, y, y_test) = COMPRESSED[name], split(folder, name)
    fit, full = timed(SVC(**parameters).fit, X, y, most=1)
    seconds, small = timed(compress, full, X, y, n_vectors, most=1)
    times = race(*(partial(model.predict, X_test) for model in (full, small)), budget=15)
    rows = {
        case: {
            "vectors": f"{len(model.support_):,}",
            "MB": len(pickle.dumps(model)) / 1e6,
            "accuracy, %": 100 * model.score(X_test, y_test),
            "made in, s": made,
            "predicts, times faster": times[0] / predict,
        }
        for case, model, made, predict in zip(
            ("full", "compressed"), (full, small), (fit, seconds), times, strict=True
        )
    }
    show(name, by_row(rows, ""))


if __name__ == "__main__":
    parts = {"answers": answers, "speed": speed} | {
        name: partial(compression, name=name) for name in COMPRESSED
    }
    options = arguments(__doc__, parts)
    for part in options.only:
        parts[part](options.data)
