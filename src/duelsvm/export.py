"""Models in other programs' formats."""

from duelsvm.formats.c import to_c
from duelsvm.formats.libsvm import to_libsvm
from duelsvm.formats.onnx import to_onnx
from duelsvm.formats.skl2onnx import register_skl2onnx

__all__ = ["register_skl2onnx", "to_c", "to_libsvm", "to_onnx"]
