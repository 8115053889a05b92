"""The flags that choose a loss."""

import pytest
from helpers import loans

from duelsvm import SVC, KernelLogistic, load


@pytest.fixture(autouse=True)
def table(duelsvm):
    frame, y = loans()
    frame.assign(status=y).to_csv("loans.csv", index=False)


@pytest.mark.parametrize(
    ("flags", "kind", "words"),
    [
        ("--loss squared_hinge", SVC, "squared hinge"),
        ("--learner logistic", KernelLogistic, "shared"),
    ],
)
def test_a_loss_is_tuned_by_the_recipe(flags, kind, words, duelsvm):
    assert words in duelsvm(f"train loans.csv {flags}").out
    model = load("model.npz")
    assert [name for name, _ in model.steps] == ["encoder", "classifier"]
    assert type(model[-1]) is kind
    assert model.score(*loans(seed=1)) > 0.8
    duelsvm(f"train loans.csv --auto {flags}", fails_with=f"--auto chooses {flags.split()[0]}")


def test_a_loss_is_the_svms_own(duelsvm):
    duelsvm("train loans.csv --learner npsvm --loss hinge", fails_with="--loss applies to")


def test_the_logistic_learner_is_compared_and_inspected(duelsvm):
    assert "logistic max_wins" in duelsvm("compare loans.csv --learner svm,logistic --cv 2").out
    duelsvm("train sklearn:iris --learner logistic -C 10 --gamma 1 -o iris.npz")
    assert "KernelLogistic" in duelsvm("inspect iris.npz").out
    assert "setosa" in duelsvm("predict iris.npz sklearn:iris --proba").out
