"""Running exports in the real onnxruntime, and through a real C compiler."""

import shutil
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest

from duelsvm.export import register_skl2onnx

TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
SANITIZED = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
MAIN = """
#include <stdio.h>
#include "model.c"

int main(void)
{
    REAL row[model_N_INPUTS], shares[model_N_CLASSES] = {0};
    while (fread(row, sizeof row, 1, stdin)) {
        int label = model_predict(row);
#ifdef PROBABILITIES
        if (model_predict_proba(row, shares) != label)
            return 1;
#endif
        printf("%d", label);
        for (int k = 0; k < model_N_CLASSES; k++)
            printf(" %.9f", shares[k]);
        puts("");
    }
}
"""


def run_onnx(model, X):
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    labels, *shares = session.run(None, {session.get_inputs()[0].name: X})
    return labels, shares[0] if shares else None


def run_on_columns(graph, frame):
    onnx.checker.check_model(graph, full_check=True)
    session, given = onnxruntime.InferenceSession(graph.SerializeToString()), {}
    for it in session.get_inputs():
        values = frame[it.name] if it.type in TYPES else frame[it.name].fillna("")
        given[it.name] = np.array(values.tolist(), TYPES.get(it.type, object)).reshape(
            len(frame), -1
        )
    return session.run(None, given)


def convert(model, rows):
    import skl2onnx  # The tests under Wine import this file, and have no skl2onnx.

    register_skl2onnx()
    return run_onnx(skl2onnx.to_onnx(model, rows, options={id(model): {"zipmap": False}}), rows)


def build_and_run(source, main, folder, given=b"", flags=SANITIZED):
    if not shutil.which("gcc"):
        pytest.skip("There is no C compiler.")
    (folder / "model.c").write_text(source)
    (folder / "main.c").write_text(main)
    subprocess.run(["gcc", *STRICT, *flags, "main.c", "-o", "main", "-lm"], cwd=folder, check=True)
    # Nothing is allocated, and the leak checker cannot run in every container.
    options = {"env": {"ASAN_OPTIONS": "detect_leaks=0"}, "stdout": subprocess.PIPE, "check": True}
    return subprocess.run([folder / "main"], input=given, **options).stdout


def run_c(source, X, folder, flags=SANITIZED):
    has_shares = "model_predict_proba" in source
    main = MAIN.replace("REAL", "float" if X.dtype == np.float32 else "double")
    flags = [*flags, *["-DPROBABILITIES"] * has_shares]
    out = np.loadtxt(build_and_run(source, main, folder, X.tobytes(), flags).splitlines(), ndmin=2)
    return out[:, 0].astype(int), out[:, 1:] if has_shares else None
