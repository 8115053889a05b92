"""What a plain fit has to import."""

import subprocess
import sys

CODE = """
import sys
import sklearn.svm

before = set(sys.modules)
from duelsvm import SVC

SVC().fit([[0.0], [1], [2]], [0, 1, 2]).predict([[0.0], [1]])
heavy = ("matplotlib", "pandas", "rustworkx", "scipy.", "sklearn.", "tqdm")
print(sorted(name for name in sys.modules.keys() - before if name.startswith(heavy)))
"""


def test_a_fit_imports_nothing_heavy_beyond_scikit_learns_svm():
    assert subprocess.check_output([sys.executable, "-c", CODE], text=True).strip() == "[]"
