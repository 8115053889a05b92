"""A graph under construction. A tensor is its name."""

from typing import Any

import numpy as np

OPSET = 13  # Every operator used here means the same from then on.
ML_DOMAIN, ML_OPSET = "ai.onnx.ml", 2  # only to look text up


class Graph:
    """Collects nodes and constants, whose names all start with a prefix.

    `real` is its widest float type. A float64 constant is rounded to that.
    """

    def __init__(self, real: Any, prefix: str = "") -> None:
        try:
            import onnx
        except ImportError as error:
            raise ValueError("Exporting to ONNX needs the extra: pip install '.[onnx]'.") from error
        self.onnx, self.real, self._prefix = onnx, np.dtype(real).type, prefix
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def name(self, kind: str) -> str:
        """Make a name that no other tensor has."""
        return f"{self._prefix}{kind}_{len(self.nodes) + len(self.constants)}"

    def _tensor(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        if array.dtype == np.float64:
            if (np.isfinite(array) & (np.abs(array) > np.finfo(self.real).max)).any():
                raise ValueError(
                    "The model has numbers too large for float32. Export it as float64."
                )
            array = array.astype(self.real)
        self.constants.append(self.onnx.numpy_helper.from_array(array, self.name("constant")))
        return str(self.constants[-1].name)

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Add a node, and give its output. Inputs that are not names become constants."""
        names = [self._tensor(value) for value in inputs]
        name = self.name(operator.lower())
        self.nodes.append(
            self.onnx.helper.make_node(operator, names, [output or name], name, **attributes)
        )
        return output or name

    def inner(self) -> "Graph":
        """Start the body of a loop."""
        return Graph(self.real, self.name("body") + "_")

    def as_body(self, inputs: list[str], output: str, dtype: Any) -> Any:
        """Finish the body of a loop, all of whose tensors have one type."""
        helper = self.onnx.helper
        *given, result = (
            helper.make_tensor_value_info(name, self.type_of(dtype), None)
            for name in [*inputs, output]
        )
        return helper.make_graph(self.nodes, self._prefix, given, [result], self.constants)

    def type_of(self, dtype: Any) -> int:
        """Give ONNX's number for a type."""
        return int(self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def cast(self, tensor: str, dtype: Any, output: str = "") -> str:
        """Convert a tensor."""
        return self("Cast", tensor, to=self.type_of(dtype), output=output)

    def minus(self, tensor: str, values: Any) -> str:
        """Subtract constants that may be far larger than the result: also what rounding takes."""
        difference = self("Sub", tensor, values)
        rest = values - values.astype(self.real)
        return self("Sub", difference, rest) if rest.any() else difference

    def columns(self, tensor: str, places: Any) -> str:
        """Give ``tensor[:, places]``."""
        return self("Gather", tensor, np.asarray(places, np.int64), axis=1)

    def beside(self, *tensors: str) -> str:
        """Join tensors' columns."""
        return self("Concat", *tensors, axis=1)

    def total(self, tensor: str, keep: bool = False) -> str:
        """Add up along the last axis."""
        return self("ReduceSum", tensor, np.array([-1], np.int64), keepdims=int(keep))

    def filled(self, like: str, values: Any) -> str:
        """Repeat a row of values for each row of a tensor."""
        n_rows = self("Gather", self("Shape", like), np.array([0], np.int64))
        shape = self("Concat", n_rows, np.array([len(values)], np.int64), axis=0)
        return self("Expand", np.asarray(values)[None], shape)
