"""A strategy is one definition and its name."""

import subprocess
import sys

from duelsvm.strategies import STRATEGY_NAMES
from duelsvm.strategies.row_loop import STRATEGIES

STRATEGY = """
import numpy as np

from duelsvm.strategies.pairwise import over_pairs, unbeaten
from duelsvm.strategies.strategy import every_pair


class LastClass:
    def __init__(self, rules, pair_errors):
        self.last, self.n_duels = rules.entrants[-1], every_pair(rules.n_classes).size

    def play(self, scores):
        return self.last, list(range(self.n_duels))

    def count_duels(self, scores):
        return np.full(len(scores), self.n_duels)


TOY = over_pairs(unbeaten, finisher=LastClass)
"""

USE = """
from toy import TOY

from duelsvm.strategies import STRATEGY_NAMES
from duelsvm.strategies.row_loop import STRATEGIES

STRATEGIES["toy"] = TOY
STRATEGY_NAMES.append("toy")

import numpy as np

from duelsvm import SVC, SVMSearchCV, load, save
from duelsvm.cli.main import main

rng = np.random.default_rng(0)
X, y, fresh = rng.normal(size=(120, 3)), np.arange(120) % 5, rng.normal(size=(200, 3))
model = SVC(strategy="toy", probability=True).fit(X, y)
votes = model.with_strategy("max_wins").decision_function(fresh).round()
expected = np.where(votes.max(axis=1) == 4, votes.argmax(axis=1), 4)
assert (expected != votes.argmax(axis=1)).any()
path = __file__ + ".npz"
save(model, path)
for each in (model, load(path)):
    assert (each.predict(fresh) == expected).all()
    assert (each.decision_function(fresh).argmax(axis=1) == expected).all()
    assert (each.predict_proba(fresh).argmax(axis=1) == expected).all()
assert len(model.explain(fresh[0])) == 10
SVMSearchCV(SVC(), {"strategy": ["toy", "ddag"]}, error_score="raise").fit(X, y)
main([*"train sklearn:iris --strategy toy -C 1 --gamma 1 -o".split(), path])
"""


def test_the_command_line_names_every_strategy():
    assert list(STRATEGIES) == STRATEGY_NAMES


def test_a_registered_strategy_works_everywhere(tmp_path):
    (tmp_path / "toy.py").write_text(STRATEGY)
    (tmp_path / "use.py").write_text(USE)
    output = subprocess.check_output([sys.executable, tmp_path / "use.py"], text=True)
    assert "toy, 3 duels" in output
