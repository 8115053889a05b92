"""What a new process pays: compiling once, loading the compiled code later, and ``--help``."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from common import by_row, show, timed

PEER = "import sklearn.svm, sklearn.datasets"
OURS = f"""{PEER}
from duelsvm import SVC
X, y = sklearn.datasets.load_digits(return_X_y=True)
SVC().fit(X[::2], y[::2]).predict(X + 0.5)
"""


def main():
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        run = partial(subprocess.run, env=environment, check=True, capture_output=True)

        def seconds(*arguments, most=5):
            return timed(run, [sys.executable, *arguments], budget=10, most=most)[0]

        first, later, peer = seconds("-c", OURS, most=1), seconds("-c", OURS), seconds("-c", PEER)
        rows = {
            "first fit and predict ever, beyond importing scikit-learn": first - peer,
            "the same in a later process": later - peer,
            "duelsvm --help": seconds("-m", "duelsvm", "--help"),
        }
    show("Start-up", by_row({name: {"seconds": value} for name, value in rows.items()}, "step"))


if __name__ == "__main__":
    main()
