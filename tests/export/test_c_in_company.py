"""A C export beside other code, and under the user's own compiler flags."""

import subprocess

import pytest
from exports import build_and_run
from helpers import blobs

from duelsvm import SVC
from duelsvm.export import to_c

MAIN = """#include <stdio.h>
#include "model.c"
int main(void)
{
    const float row[one_N_INPUTS] = {ROW};
    printf("%d %d", one_predict(row), two_predict(row));
}
"""


def test_two_exports_share_a_file(tmp_path):
    X, y = blobs()[:2]
    one, two = (
        SVC(probability=True).fit(X, y),
        SVC(probability=True, strategy="radag").fit(X, 3 - y),
    )
    source = to_c(one, name="one") + to_c(two, name="two")
    printed = build_and_run(source, MAIN.replace("ROW", ", ".join(map(str, X[0]))), tmp_path)
    assert list(map(int, printed.split())) == [*one.predict(X[:1]), *two.predict(X[:1])]


def test_fast_math_is_refused(tmp_path, capfd):
    source = to_c(SVC().fit(*blobs()[:2]))
    with pytest.raises(subprocess.CalledProcessError):
        build_and_run(source, '#include "model.c"\nint main(void) {}\n', tmp_path, flags=["-Ofast"])
    assert "#error" in capfd.readouterr().err
