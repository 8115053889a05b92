"""A kernel is one definition and its name. It is compiled, so this builds a copy of the tree."""

import os
import shutil
import subprocess
import sys

from duelsvm.core.kernels import KERNEL_NAMES
from duelsvm.core.kernels.functions import KERNELS
from duelsvm.native import library

KERNEL = """
@inlined
def _invert(kernel, values, first, last):
    one = splat(zeros(values, MAP_BYTES), 1.0)
    for at in range(first, last, lanes(one)):
        store(values, at, one / fma(splat(one, kernel.gamma), load_like(one, values, at), one))


CAUCHY = KernelFunction(
    name="cauchy",
    number=8,
    relation=SQUARED_DISTANCE,
    values=lambda kernel, distances: 1 / (1 + kernel.gamma * distances),
    compiled=_invert,
    scale_gamma=lambda rows: rows.scale_gamma(),
    c="1 / (1 + {gamma} * sum)",
)
"""

USE = """
import pathlib
import numpy as np, pytest, sklearn.svm
from exports import run_c
from helpers import blobs, pair_scores, sparse_blobs
from sklearn.metrics.pairwise import euclidean_distances
from duelsvm import NPSVC, SVC, CellClassifier, SVMSearchCV, compress, load, save
from duelsvm.cli.main import main
from duelsvm.export import to_c, to_libsvm, to_onnx

for X, y, fresh in (sparse_blobs(), blobs(200, 4, 40, 3), blobs()):
    model = SVC(kernel="cauchy", gamma=0.3, tol=1e-7).fit(X, y)
    gram, rows = (1 / (1 + 0.3 * euclidean_distances(it, X, squared=True)) for it in (X, fresh))
    peer = sklearn.svm.SVC(kernel="precomputed", tol=1e-7).fit(gram, y)
    np.testing.assert_allclose(pair_scores(model, fresh), pair_scores(peer, rows), atol=1e-5)

others = SVMSearchCV(NPSVC(kernel="cauchy")), CellClassifier(SVC(kernel="cauchy"), 80)
for each in (model, compress(model, X, y, 30), *(it.fit(X, y) for it in others)):
    save(each, "model.npz")
    assert (load("model.npz").predict(fresh) == model.predict(fresh)).mean() > 0.8
labels, _ = run_c(to_c(model, dtype=float), fresh, pathlib.Path.cwd())
assert (labels == model.predict(fresh)).all()
for export, name in ((to_onnx, "ONNX"), (to_libsvm, "LIBSVM")):
    with pytest.raises(ValueError, match=f"cauchy kernel cannot be exported to {name}"):
        export(model)
main("train sklearn:iris --kernel cauchy -o iris.npz".split())
"""


def test_the_command_line_names_every_kernel_of_features():
    assert list(KERNELS) == [*KERNEL_NAMES, "precomputed"]


def test_a_registered_kernel_works_everywhere(tmp_path):
    tree = library.CHECKOUT / "build" / "new_kernel"  # where its compiled units are kept
    for folder in ("src", "compiler"):
        shutil.rmtree(tree / folder, ignore_errors=True)
        shutil.copytree(library.CHECKOUT / folder, tree / folder)
    kernels = tree / "src/duelsvm/core/kernels"
    source = (kernels / "functions.py").read_text("utf-8")
    source = source.replace("\n_NAMED = (", KERNEL + "\n_NAMED = (CAUCHY, ")
    (kernels / "functions.py").write_text(source, "utf-8")
    with (kernels / "__init__.py").open("a") as file:
        file.write('KERNEL_NAMES.append("cauchy")\n')
    subprocess.run(
        [sys.executable, "-m", "compiler", "--isa", library.load()], cwd=tree, check=True
    )

    paths = {"PYTHONPATH": os.pathsep.join(map(str, [tree / "src", library.CHECKOUT / "tests"]))}
    output = subprocess.check_output(
        [sys.executable, "-c", USE], cwd=tmp_path, env=os.environ | paths
    )
    assert b"cauchy kernel, C=" in output
