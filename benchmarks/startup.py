"""A new process that fits and predicts digits, beside the same script with scikit-learn."""

import statistics
import subprocess
import sys
import time

from common import by_row, show

SCRIPT = """
from sklearn.datasets import load_digits
from {} import SVC
X, y = load_digits(return_X_y=True)
SVC().fit(X[::2], y[::2]).predict(X[1::2])
"""
COMMANDS = {
    "duelsvm": ["-c", SCRIPT.format("duelsvm")],
    "scikit-learn": ["-c", SCRIPT.format("sklearn.svm")],
    "duelsvm --help": ["-m", "duelsvm", "--help"],
}
RUNS = 7


def seconds(arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    runs = [{name: seconds(command) for name, command in COMMANDS.items()} for _ in range(RUNS)]
    rows = {
        name: {
            "first run, s": runs[0][name],
            "median, s": statistics.median(run[name] for run in runs),
        }
        for name in COMMANDS
    }
    show("Start-up", by_row(rows, "script"))


if __name__ == "__main__":
    main()
