"""A model as a graph of ONNX's standard operators.

ONNX's own `SVMClassifier` is a scalar loop in onnxruntime, breaks ties by index, and has only
Platt's coupling.
"""
