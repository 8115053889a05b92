"""What the benchmarks share: their data, their clock and their tables."""

import argparse
import gzip
import re
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler, StandardScaler

TEXT_TRAINING_ROWS = 5000
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


class Split(NamedTuple):
    """Training and held-out rows."""

    X: Any
    X_test: Any
    y: np.ndarray
    y_test: np.ndarray


def arguments(description, parts=()):
    """Read the data folder, and which parts or data sets to run."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="a folder of NAME.csv.gz, with the label last")
    parser.add_argument("--only", nargs="+", default=list(parts), choices=list(parts) or None)
    return parser.parse_args()


def read(folder, name):
    """Give a whole data set, unscaled, with its classes numbered."""
    frame = pd.read_csv(folder / f"{name}.csv.gz")
    return frame.iloc[:, :-1].to_numpy(float), pd.factorize(frame.iloc[:, -1], sort=True)[0]


def scaled(X, *others):
    """Scale to [-1, 1] by the first matrix."""
    scaler = MinMaxScaler((-1, 1)).fit(X)
    return [np.ascontiguousarray(scaler.transform(each)) for each in (X, *others)]


def _fashion_mnist():
    def part(name, header):
        packed = (FASHION_MNIST / f"{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header)

    images = [part(f"{it}-images-idx3", 16).reshape(-1, 784) / 255 for it in ("train", "t10k")]
    return Split(*images, *(part(f"{it}-labels-idx1", 8) for it in ("train", "t10k")))


def clinc150(folder):
    """Give the official parts, unscaled, and then the test rows that are out of scope."""
    train, test = (pd.read_csv(folder / f"clinc150{part}.csv.gz") for part in ("", "_test"))
    frames = train, test[test.label != "oos"], test[test.label == "oos"]
    X, X_test, strangers = (np.ascontiguousarray(it.iloc[:, :-1], float) for it in frames)
    return Split(X, X_test, *(it.label.to_numpy(str) for it in frames[:2])), strangers


def split(folder, name):
    """Give a set as the benchmarks use it: as a rule, split 80/20 and scaled to [-1, 1].

    ``NAME:two`` has the lower half of its classes against the upper.
    """
    name, _, variant = name.partition(":")
    if name == "fashion_mnist":
        return _fashion_mnist()
    if name == "clinc150":
        return clinc150(folder)[0]
    if (text := folder / f"{name}.svm.gz").exists():
        X, y = load_svmlight_file(text)
        sizes = {"train_size": TEXT_TRAINING_ROWS, "test_size": TEXT_TRAINING_ROWS // 4}
        X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0, **sizes)
        weighting = TfidfTransformer().fit(X)
        return Split(weighting.transform(X), weighting.transform(X_test), y, y_test)
    X, y = read(folder, name)
    y = (y > y.max() // 2).astype(int) if variant == "two" else y
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
    if name == "flights":
        return Split(*map(StandardScaler().fit(X).transform, (X, X_test)), y, y_test)
    return Split(*scaled(X, X_test), y, y_test)


def timed(function, *args, budget=1.5, most=15):
    """Give a call's least time over up to `most` runs within the budget, and its result."""
    times = []
    while not times or (sum(times) < budget and len(times) < most):
        start = time.perf_counter()
        result = function(*args)
        times.append(time.perf_counter() - start)
    return min(times), result


def race(*calls, budget=3, most=15):
    """Give each call's least time. They take turns, so that each has the same number of runs."""
    rounds = []
    while not rounds or (np.sum(rounds) < budget and len(rounds) < most):
        rounds.append([timed(call, most=1)[0] for call in calls])
    return np.min(rounds, axis=0).tolist()


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def watched(function, *args):
    """Give a call's time, the process's peak memory, and how much of that the call added."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = megabytes("VmRSS"), time.perf_counter()
    function(*args)
    seconds, peak = time.perf_counter() - start, megabytes("VmHWM")
    return {"seconds": seconds, "peak, MB": peak, "added, MB": peak - before}


def geometric_mean(values):
    return float(np.exp(np.log(np.asarray(values, float)).mean()))


def show(title, frame, digits=2):
    """Print a frame as a Markdown table. `digits` is one number, or one for each column."""

    def text(value, column):
        places = digits.get(column, 1) if isinstance(digits, dict) else digits
        if isinstance(value, float):
            return "" if np.isnan(value) else f"{value:,.{places}f}"
        return str(value)

    print(f"\n{title}\n")
    print("| " + " | ".join([frame.index.name or "", *map(str, frame.columns)]) + " |")
    print("| --- |" + " ---: |" * frame.shape[1])
    for name, *values in frame.itertuples():
        print("| " + " | ".join([str(name), *map(text, values, frame.columns)]) + " |", flush=True)


def by_row(rows, index="set"):
    """Make a frame from a dict of rows."""
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(index)
