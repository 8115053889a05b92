"""What the benchmarks share: their data, their clock and their tables."""

import argparse
import re
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler

TEXT_TRAINING_ROWS = 5000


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


def split(folder, name):
    """Split 80/20 and scale; text in LIBSVM's format becomes tf-idf."""
    if (text := folder / f"{name}.svm.gz").exists():
        X, y = load_svmlight_file(text)
        sizes = {"train_size": TEXT_TRAINING_ROWS, "test_size": TEXT_TRAINING_ROWS // 4}
        X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0, **sizes)
        weighting = TfidfTransformer().fit(X)
        return Split(weighting.transform(X), weighting.transform(X_test), y, y_test)
    X, y = read(folder, name)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
    return Split(*scaled(X, X_test), y, y_test)


def timed(function, *args, budget=1.5, most=15):
    """Give a call's least time over up to `most` runs within the budget, and its result."""
    times = []
    while not times or (sum(times) < budget and len(times) < most):
        start = time.perf_counter()
        result = function(*args)
        times.append(time.perf_counter() - start)
    return min(times), result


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
