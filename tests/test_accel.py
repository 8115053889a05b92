"""The accelerator, against scikit-learn's own class."""

import pickle
import re
import subprocess
import sys
from multiprocessing import get_all_start_methods
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from helpers import blobs, sparse_blobs

from duelsvm import accel

pytestmark = pytest.mark.filterwarnings("ignore:The `probability` parameter")


def python(*arguments, check=True):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stderr
    return done


def dense(values):
    return values.toarray() if sp.issparse(values) else values


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("make", [blobs, sparse_blobs])
@pytest.mark.parametrize(
    "given",
    [{}, {"kernel": "linear", "class_weight": "balanced"}, {"kernel": "poly", "break_ties": True}],
)
def test_it_has_scikit_learns_answers_and_attributes(n_classes, make, given):
    X, y, fresh = make(201, n_classes)
    y, weights = np.array(list("vwxyz"))[y], np.random.default_rng(0).uniform(0.5, 2, len(y))
    ours, peer = (
        kind(tol=1e-8, **given).fit(X, y, weights) for kind in (accel.SVC, sklearn.svm.SVC)
    )
    ours = pickle.loads(pickle.dumps(ours))
    assert not np.array_equal(ours.n_iter_, peer.n_iter_)  # It was another solver.
    assert repr(ours) == repr(peer)
    assert np.array_equal(ours.predict(fresh), peer.predict(fresh))
    for shape in ("ovo", "ovr"):
        scores = (
            it.set_params(decision_function_shape=shape).decision_function(fresh)
            for it in (ours, peer)
        )
        np.testing.assert_allclose(*scores, atol=1e-4)
    names = ["support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_"]
    for name in [*names, "class_weight_", *["coef_"] * (peer.kernel == "linear")]:
        own, expected = getattr(ours, name), getattr(peer, name)
        assert (type(own), own.dtype) == (type(expected), expected.dtype), name
        np.testing.assert_allclose(dense(own), dense(expected), atol=1e-3, err_msg=name)


def test_tied_votes_go_to_the_first_class():
    X, y, _ = blobs(180, 9, 4, spread=5)
    rows = 5 * np.random.default_rng(1).normal(size=(1000, 4))
    ours, peer = (kind(C=10, tol=1e-7).fit(X, y) for kind in (accel.SVC, sklearn.svm.SVC))
    assert (peer.predict(rows) != peer.decision_function(rows).argmax(axis=1)).mean() > 0.03
    assert np.array_equal(ours.predict(rows), peer.predict(rows))


@pytest.mark.parametrize("make", [blobs, sparse_blobs])
@pytest.mark.parametrize(
    ("given", "first_weight", "named"),
    [
        ({"probability": True, "random_state": 0}, 1, "probability=True"),
        ({"kernel": "sigmoid"}, 1, "sigmoid"),
        ({"kernel": lambda a, b: a @ b.T}, 1, "callable"),
        ({"gamma": 0.0}, 1, "gamma=0"),
        ({"max_iter": 10**6}, 1, "max_iter"),
        ({}, -1, "negative"),
    ],
)
def test_the_rest_is_left_to_scikit_learn_with_one_line(make, given, first_weight, named, caplog):
    accel._log_once.cache_clear()
    X, y, fresh = make()
    weights, ours = np.r_[first_weight, np.ones(len(y) - 1)], accel.SVC().fit(X, y)
    ours.set_params(**given).fit(X, y, weights).fit(X, y, weights)
    peer = sklearn.svm.SVC(**given).fit(X, y, weights)
    assert np.array_equal(ours.decision_function(fresh), peer.decision_function(fresh))
    assert np.array_equal(ours.predict(fresh), peer.predict(fresh))
    (line,) = caplog.messages
    assert named in line


SCRIPT = """
import sys
from joblib import Parallel, delayed
from sklearn.svm import SVC
import beside

Parallel(2)(delayed(int)(k) for k in range(2))
print(SVC.__module__, *set(Parallel(2)(delayed(beside.home)() for _ in range(4))), *sys.argv[1:])
sys.exit(3)
"""
BESIDE = "from sklearn.svm import SVC\nhome = lambda: SVC.__module__\nhome.__qualname__ = 'home'"
OWN_PROCESSES = """
import multiprocessing, sys
from sklearn.svm import SVC

def home():
    return SVC.__module__

if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
        print(__file__, sys.argv[0], pool.apply(home), sep="\\n")
"""


def test_a_script_runs_as_it_would_and_its_workers_are_reached(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "beside.py").write_text(BESIDE)
    done = python("-m", "duelsvm.accel", tmp_path / "script.py", "--flag", check=False)
    assert (done.stdout, done.stderr, done.returncode) == ("duelsvm.accel " * 2 + "--flag\n", "", 3)
    missing = python("-m", "duelsvm.accel", "nowhere.py", check=False)
    assert "There is no script nowhere.py" in missing.stderr


@pytest.mark.parametrize("method", sorted({"spawn", "forkserver"} & set(get_all_start_methods())))
def test_a_script_has_pythons_names_and_its_own_processes_are_reached(
    method, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("script.py").write_text(OWN_PROCESSES)
    said = python("-m", "duelsvm.accel", "script.py", method).stdout.splitlines()
    assert said == [str(Path.cwd() / "script.py"), "script.py", "duelsvm.accel"]


def test_more_classes_than_we_take_are_left_to_scikit_learn(monkeypatch, caplog):
    monkeypatch.setattr("duelsvm.models.validation.MAX_CLASSES", 4)
    accel._log_once.cache_clear()
    X, y, fresh = blobs(100, 5)
    ours, peer = accel.SVC().fit(X, y), sklearn.svm.SVC().fit(X, y)
    assert np.array_equal(ours.decision_function(fresh), peer.decision_function(fresh))
    assert "5 classes" in caplog.text


def test_only_installing_late_gives_a_warning():
    install = "import duelsvm.accel; duelsvm.accel.install(); duelsvm.accel.install()"
    assert python("-c", f"from sklearn import svm; {install}").stderr == ""
    late = python("-c", f"from sklearn.svm import SVC; {install}").stderr
    assert "still scikit-learn's own in __main__" in late


def test_another_library_gives_the_same_answers(tmp_path):
    (script := tmp_path / "resample.py").write_text(
        "from imblearn.over_sampling import SVMSMOTE\n"
        "from sklearn.datasets import make_classification\n"
        "X, y = make_classification(400, weights=[0.8], random_state=0)\n"
        "sampler = SVMSMOTE(random_state=0)\n"
        "print(sampler.fit_resample(X, y)[0].sum(), type(sampler.svm_estimator_).__module__)"
    )
    plain, ours = (python(*it, script).stdout.split() for it in ([], ["-m", "duelsvm.accel"]))
    assert ours == [plain[0], "duelsvm.accel"]


def test_scikit_learns_own_tests_fail_only_where_the_manual_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # away from our own conftest.py
    modules = [f"sklearn.svm.tests.test_{name}" for name in ("svm", "sparse")]
    (tmp_path / "pytest.ini").write_text("")
    options = ["-c", tmp_path / "pytest.ini", "-q", "-p", "no:cacheprovider", "--pyargs", *modules]
    said = python("-m", "duelsvm.accel", "-m", "pytest", *options, check=False).stdout
    manual = (Path(__file__).parents[1] / "docs" / "other-tools.md").read_text("utf-8")
    failed = set(re.findall(r"^(?:FAILED|ERROR) \S*::(\w+)", said, re.M))
    assert [name for name in failed if f"`{name}`" not in manual] == []
    assert int(re.search(r"(\d+) passed", said)[1]) > 100


@pytest.mark.parametrize("offset", [1e6, 1e9])
def test_the_plane_gives_the_scores_far_from_the_origin(offset):
    X, y, _ = blobs(200, 2)
    far = X + offset
    model = accel.SVC(kernel="linear").fit(far, y)
    by_hand = far @ model.coef_[0] + model.intercept_
    assert by_hand == pytest.approx(model.decision_function(far), abs=1e-3)
