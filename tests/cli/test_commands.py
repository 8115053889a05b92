import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.datasets
from helpers import PAIRWISE, STRATEGIES, blobs
from sklearn.utils import Bunch

from duelsvm import SVC, load, save

QUICK = "-C 1 --gamma 1"


def test_the_main_job(duelsvm):
    summary = duelsvm("train sklearn:digits --no-auto -o digits.npz --plot tuning.png").out
    assert float(re.search(r"([\d.]+)% cross-validated", summary)[1]) > 98.5
    digits = sklearn.datasets.load_digits(as_frame=True)
    predicted = load("digits.npz").predict(digits.frame)
    assert duelsvm("predict digits.npz sklearn:digits").lines == ["prediction", *predicted]
    accuracy = np.mean(predicted == digits.target.astype(str))
    assert f"{accuracy:.2%}" in duelsvm("evaluate digits.npz sklearn:digits --plot errors.svg").out
    assert "45 duels" in duelsvm("inspect digits.npz --plot pairs.pdf").out
    starts = [Path(name).read_bytes()[:4] for name in ("tuning.png", "errors.svg", "pairs.pdf")]
    assert starts == [b"\x89PNG", b"<?xm", b"%PDF"]


def test_numbered_classes_are_shown_in_numerical_order(duelsvm):
    X, y, _ = blobs()
    pd.DataFrame(X, columns=list("abcde")).assign(label=y + 8).to_csv("data.csv", index=False)
    duelsvm(f"train data.csv {QUICK}")
    rows = [line.split() for line in duelsvm("evaluate model.npz data.csv").lines[-4:]]
    assert [(int(row[0]), int(row[1])) for row in rows] == list(enumerate(np.bincount(y), 8))
    assert len(rows) > 2


def test_a_given_value_is_not_tuned(duelsvm):
    assert "gamma over" in duelsvm("train sklearn:iris -C 7").out
    assert load("model.npz")[-1].C == 7


@pytest.mark.parametrize("strategy", ["we", "ovr", "apbdt"])
def test_every_method_works_from_the_command_line(strategy, duelsvm):
    method = f"--learner npsvm --membership density --strategy {strategy}"
    duelsvm(f"train sklearn:wine {QUICK} {method} --probability")
    table = pd.read_csv(io.StringIO(duelsvm("predict model.npz sklearn:wine --proba").out))
    assert ("p_" + table["prediction"] == table.iloc[:, 1:].idxmax(axis=1)).all()
    explained = duelsvm("inspect model.npz --explain sklearn:wine --row 100 --plot row.png").out
    assert explained.startswith(f"{strategy} chose {table['prediction'][99]}")


@pytest.mark.parametrize("named", [True, False])
def test_a_model_saved_from_python_reads_files_too(named, duelsvm):
    X, y, _ = blobs()
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = SVC().fit(frame if named else X, y)
    save(model, "model.npz")
    frame.assign(label=y).to_csv("data.csv", index=False)
    assert (
        f"{model.score(frame if named else X, y):.2%}" in duelsvm("evaluate model.npz data.csv").out
    )


def test_openml_is_asked_for_the_given_id(duelsvm, monkeypatch):
    iris = sklearn.datasets.load_iris(as_frame=True)
    bunch = Bunch(
        data=iris.data, target=iris.target, feature_names=iris.feature_names, target_names=["class"]
    )
    monkeypatch.setattr(sklearn.datasets, "fetch_openml", lambda data_id, **_: {61: bunch}[data_id])
    assert "3 in 'class'" in duelsvm(f"train openml:61 {QUICK}").out


def test_an_outsized_column_is_named_with_the_flag_that_helps(duelsvm):
    X, y, _ = blobs(300, 4, 3, 2.0)
    pd.DataFrame(X * [1, 1e7, 1], columns=["a", "income", "c"]).assign(y=y).to_csv("d", index=False)
    assert re.search("'income'.*--scale", duelsvm("train d --kernel linear -C 1 --scale none").err)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train absent.csv", "absent.csv: No such file"),
        ("train sklearn:nothing", "digits"),
        ("train sklearn:iris --target colour", "'colour' is not among"),
        ("train sklearn:iris -C -1", "'C' parameter"),
        ("train sklearn:iris --strategy best", "--strategy"),
        ("train sklearn:iris --epsilon 0.2", "npsvm"),
        ("train sklearn:iris -o nowhere/model.npz", "folder"),
        ("train data.csv -o data.csv", "overwrite"),
        ("predict data.csv data.csv", "neither a duelsvm model"),
        ("predict model.npz sklearn:iris --proba", "--probability"),
        ("predict model.npz sklearn:wine", "missing column"),
    ],
)
def test_a_mistake_gets_one_line(command, cause, duelsvm):
    duelsvm(f"train sklearn:iris {QUICK}")
    Path("data.csv").write_text("x,y\n1,a\n2,b\n")
    outcome = duelsvm(command, fails_with=cause)
    assert (outcome.out, outcome.err.count("\n")) == ("", 1)


def test_a_closed_pipe_ends_quietly(duelsvm):
    Path("data.csv").write_text("x,y\n" + "1,a\n2,b\n" * 5)
    duelsvm(f"train data.csv {QUICK}")
    Path("data.csv").write_text("x\n" + "1\n" * 300_000)
    command = [sys.executable, "-m", "duelsvm", "predict", "model.npz", "data.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"prediction\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_help_imports_nothing_heavy_and_lists_the_real_strategies(duelsvm):
    code = (
        "import sys, duelsvm.cli.main; print({'numpy', 'sklearn', 'pandas'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
    assert "|".join(STRATEGIES) in duelsvm("train --help").out


def test_compare_tries_the_pairwise_strategies_by_default(duelsvm):
    duelsvm(f"compare sklearn:iris {QUICK} --cv 2 -o r.csv")
    assert pd.read_csv("r.csv")["method"].unique().tolist() == PAIRWISE


def test_compare_writes_a_verdict_a_report_and_a_table(duelsvm):
    command = f"compare sklearn:iris sklearn:wine {QUICK} --strategy we,ovr --learner all --cv 3"
    assert "significantly" in duelsvm(command + " --report r.html -o r.csv").lines[-1]
    assert len(pd.read_csv("r.csv")) == 2 * 6 * 3
    assert sorted(path.name for path in Path().iterdir()) == ["r.csv", "r.html"]
