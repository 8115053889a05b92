"""The linear kernel: x·z."""

from duelsvm.core.kernels.functions.unmapped import unmapped
from duelsvm.core.kernels.kernel import DOT

LINEAR = unmapped(
    name="linear",
    number=0,
    relation=DOT,
    noise=lambda _, rows: rows.largest_norm,
    is_unbounded=True,
    is_linear=True,
    c="sum",
    onnx=lambda graph, kernel, related: related(1.0, 0.0),
    libsvm="linear",
)
