"""Models in other programs' formats."""

from typing import TYPE_CHECKING

from duelsvm.lazy import offer

if TYPE_CHECKING:
    from duelsvm.formats.c import to_c
    from duelsvm.formats.libsvm import to_libsvm
    from duelsvm.formats.onnx import to_onnx
    from duelsvm.formats.skl2onnx import register_skl2onnx

__all__ = ["register_skl2onnx", "to_c", "to_libsvm", "to_onnx"]

# Imported on first use, because ONNX is an extra.
__getattr__ = offer(
    "duelsvm",
    to_c="formats.c",
    to_libsvm="formats.libsvm",
    to_onnx="formats.onnx",
    register_skl2onnx="formats.skl2onnx",
)
