"""Compress a model, and run it in onnxruntime. It needs the `onnx` extra, and onnxruntime."""

from pathlib import Path

import numpy as np
import onnxruntime
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from duelsvm import SVC, compress
from duelsvm.export import to_c, to_onnx

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
full = SVC(C=10).fit(X, y)
small = compress(full, X, y, n_vectors=60)
for model in (full, small):
    print(f"{len(model.support_)} vectors: {model.score(X_test, y_test):.1%}")

session = onnxruntime.InferenceSession(to_onnx(small).SerializeToString())
(labels,) = session.run(None, {"X": X_test.astype(np.float32)})
print(f"onnxruntime agrees on {np.mean(labels == small.predict(X_test)):.1%} of the rows")
Path("digits.c").write_text(to_c(small, name="digits"))  # int digits_predict(const float *row)
