"""The manual's table of what combines is what the models declare, and what really happens."""

import re
from pathlib import Path

import numpy as np
import pytest
from helpers import blobs
from sklearn.naive_bayes import GaussianNB

from duelsvm import (
    NPSVC,
    SVC,
    CellClassifier,
    KernelLogistic,
    MulticlassClassifier,
    OpenSetClassifier,
    compress,
    load,
    save,
)
from duelsvm.export import to_c, to_libsvm, to_onnx
from duelsvm.models.classifier import require
from duelsvm.models.limits import Use

X, Y, _ = blobs(40, 3, 40)
PAGE = (Path(__file__).parents[2] / "docs" / "api.md").read_text("utf-8")
SECTION = PAGE.partition("## What combines")[2].partition("\n## ")[0]
TABLE = {
    row[0]: row[1:]
    for row in (it.split(" | ") for it in re.findall(r"^\| (.*) \|$", SECTION, re.M)[2:])
}
USES = {
    Use.SAVE: lambda model: save(model, "saved"),
    Use.ONNX: to_onnx,
    Use.C: to_c,
    Use.LIBSVM: to_libsvm,
    Use.UPDATE: lambda model: getattr(
        model, "without_classes", lambda _: require(model, Use.UPDATE)
    )([0]),
    Use.COMPRESS: lambda model: compress(model, X, Y, 6),
    Use.OPEN_SET: lambda model: OpenSetClassifier(model).fit(X, Y),
    Use.CELLS: lambda model: CellClassifier(model).fit(X, Y),
}


def imported():
    to_libsvm(SVC().fit(X, Y), "model")
    return load("model")


def models_of(row):
    made = {"compressed": lambda: compress(SVC().fit(X, Y), X, Y, 6), "read from LIBSVM": imported}
    if row in made:
        return [made[row]()]
    if row.startswith("with `"):
        return [SVC(strategy=name).fit(X, Y) for name in re.findall("`(.*?)`", row)]
    model = {
        "`SVC`": SVC(),
        "`NPSVC`": NPSVC(),
        "`KernelLogistic`": KernelLogistic(),
        "with the Laplacian kernel": SVC(kernel="laplacian"),
        "with a precomputed kernel": SVC(kernel="precomputed"),
        "with a callable kernel": SVC(kernel=np.inner),
        "`CellClassifier`": CellClassifier(SVC()),
        "`OpenSetClassifier`": OpenSetClassifier(SVC()),
        "`MulticlassClassifier`": MulticlassClassifier(GaussianNB()),
    }[row]
    return [model.fit(X @ X.T if "precomputed" in row else X, Y)]


@pytest.mark.parametrize("row", TABLE)
def test_a_row_of_the_table(row, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for model in models_of(row):
        for (use, attempt), answer in zip(USES.items(), TABLE[row], strict=True):
            if answer == "yes":
                attempt(model)
            else:
                with pytest.raises((ValueError, TypeError), match=f"cannot be {use.value}"):
                    attempt(model)


def test_the_table_is_whole():
    assert (len(TABLE), set(USES)) == (14, set(Use))


def test_a_wrapper_has_its_estimators_limits_too():
    with pytest.raises(ValueError, match="strategy 'ovr' cannot be given other classes"):
        require(OpenSetClassifier(SVC(strategy="ovr")).fit(X, Y), Use.UPDATE)
