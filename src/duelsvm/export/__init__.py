"""Models in other programs' formats."""

from typing import TYPE_CHECKING

from duelsvm.lazy import offer

if TYPE_CHECKING:
    from duelsvm.export.c.source import to_c
    from duelsvm.export.libsvm import to_libsvm
    from duelsvm.export.onnx.model import to_onnx
    from duelsvm.export.onnx.skl2onnx import register_skl2onnx

__all__ = ["register_skl2onnx", "to_c", "to_libsvm", "to_onnx"]

__getattr__ = offer(
    __name__,
    to_c="c.source",
    to_libsvm="libsvm",
    to_onnx="onnx.model",
    register_skl2onnx="onnx.skl2onnx",
)
