"""An ONNX graph while it is built. A tensor is known by its name, and has a row for each of the user's rows."""

from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from fairloop.errors import InputError

OPSETS = {"": 20, "ai.onnx.ml": 3}  # ONNX Runtime 1.17 and later read these
FLOAT, DOUBLE, INT64, STRING = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT64, TensorProto.STRING
_IR_VERSION = 9


class NotConvertibleError(InputError):
    def __init__(self, part: str, reason: str) -> None:
        super().__init__(f"An ONNX file cannot hold {part}: {reason.rstrip('.')}. The JSON model file holds any model.")


class Graph:
    def __init__(self) -> None:
        self._graph = helper.make_graph([], "fairloop", [], [])
        self._names = (f"fairloop/{number}" for number in count())

    def input(self, name: str, kind: int, meaning: str, width: int = 1) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, kind, ["rows", width], meaning))
        return name

    def output(self, name: str, tensor: str, kind: int, meaning: str) -> None:
        """From a tensor of one column, as a vector."""
        self._graph.node.append(helper.make_node("Identity", [self.op("Squeeze", tensor, [1])], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, kind, ["rows"], meaning))

    def op(self, operator: str, *inputs: object, **attributes: Any) -> str:
        """Apply an operator. An input that is not a tensor's name becomes a constant, of NumPy's type for it."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self._graph.node.append(helper.make_node(operator, names, [result := next(self._names)], **attributes))
        return result

    def _constant(self, value: object) -> str:
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name := next(self._names)))
        return name

    def cast(self, tensor: str, kind: int) -> str:
        return self.op("Cast", tensor, to=kind)

    def columns(self, tensor: str, places: object) -> str:
        return self.op("Gather", tensor, np.asarray(places, dtype=np.int64), axis=1)

    def side_by_side(self, tensors: list[str]) -> str:
        return self.op("Concat", *tensors, axis=1)

    def embed(self, model: onnx.ModelProto, inputs: list[str]) -> str:
        """Run a converter's model on these tensors. Returns its last output, which for a classifier is its scores."""
        inner = onnx.compose.add_prefix_graph(model.graph, f"{next(self._names)}/")
        pairs = zip(inputs, inner.input, strict=True)
        self._graph.node.extend(
            [*(helper.make_node("Identity", [ours], [own.name]) for ours, own in pairs), *inner.node]
        )
        self._graph.initializer.extend(inner.initializer)
        return str(inner.output[-1].name)

    def finished(self, metadata: dict[str, str]) -> bytes:
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        model = helper.make_model(self._graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="fairloop")
        helper.set_model_props(model, metadata)
        return bytes(model.SerializeToString())
