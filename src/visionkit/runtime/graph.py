"""Write ONNX graphs as ordinary function calls."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from visionkit.runtime.onnx_model import OnnxModel
from visionkit.transforms import Preset

OPSET = 18
IR_VERSION = 9
FLOAT, UINT8, INT64 = TensorProto.FLOAT, TensorProto.UINT8, TensorProto.INT64

Shape = Sequence[int | str]
Operand = str | float | list[int] | NDArray[Any]


def placeholder(name: str, array: NDArray[Any]) -> TensorProto:
    """An initializer that has a weight's name, type and shape, and no data."""
    tensor = TensorProto(name=name, dims=array.shape, data_type=helper.np_dtype_to_tensor_dtype(array.dtype))
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights")
    return tensor


def _inputs(node: onnx.NodeProto) -> list[str]:
    """The values that a node reads, those inside its branches and loops included."""
    inner = [name for attribute in node.attribute for each in attribute.g.node for name in _inputs(each)]
    return [*node.input, *inner]


def _add_prefix(graph: onnx.GraphProto, prefix: str) -> None:
    """onnx's own function misses the outer values that a branch reads."""
    for value in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
        value.name = prefix + value.name
    for node in graph.node:
        node.name = node.name and prefix + node.name
        for names in (node.input, node.output):
            names[:] = [name and prefix + name for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _add_prefix(attribute.g, prefix)


class Graph:
    """A graph under construction. A value is its name."""

    def __init__(self) -> None:
        self._model = helper.make_model(
            helper.make_graph([], "visionkit", [], []),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="visionkit",
        )
        self._weights: dict[str, NDArray[Any]] = {}
        self._numbers = itertools.count()

    @classmethod
    def rewriting(cls, model: OnnxModel, replacement: Callable[[Self, onnx.NodeProto], str | None]) -> Self:
        """A copy of the model. For each node, `replacement` may add others and return the value to use instead."""
        graph = cls()
        graph._model, graph._weights = onnx.load_from_string(model.graph), dict(model.weights)
        graph._model.graph.ClearField("node")
        for node in onnx.load_from_string(model.graph).graph.node:
            value = replacement(graph, node)
            graph._model.graph.node.append(helper.make_node("Identity", [value], node.output) if value else node)
        return graph

    def input(self, name: str, element: int, shape: Shape) -> str:
        self._model.graph.input.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def output(self, name: str, value: str, shape: Shape | None, element: int = FLOAT) -> None:
        self._model.graph.node.append(helper.make_node("Identity", [value], [name]))
        self._model.graph.output.append(helper.make_tensor_value_info(name, element, shape))

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        """Add a node. Arrays become weights; floats and lists of whole numbers become constants."""
        return self.ops(kind, 1, *operands, **attributes)[0]

    def ops(self, kind: str, count: int, *operands: Operand, **attributes: Any) -> list[str]:
        """Add a node that has `count` results."""
        results = [f"{kind}:{next(self._numbers)}" for _ in range(count)]
        self._model.graph.node.append(helper.make_node(kind, [*map(self._name, operands)], results, **attributes))
        return results

    def branch(self, condition: str, build: Callable[[], str], otherwise: str) -> str:
        """The nodes that `build` adds run only if the condition holds."""

        def subgraph(build: Callable[[], str]) -> onnx.GraphProto:
            nodes = self._model.graph.node
            start, result = len(nodes), self.op("Identity", build())
            inner = helper.make_graph(nodes[start:], result, [], [helper.make_tensor_value_info(result, FLOAT, None)])
            del nodes[start:]
            return inner

        return self.op("If", condition, then_branch=subgraph(build), else_branch=subgraph(lambda: otherwise))

    def scaled(self, pixels: str, preset: Preset) -> str:
        """From a preset's uint8 `N×H×W×C` pixels to the float `N×C×H×W` input of a network."""
        factor, offset = preset.scaling
        x = self.op("Cast", self.op("Transpose", pixels, perm=[0, 3, 1, 2]), to=FLOAT)
        return self.op("Add", self.op("Mul", x, factor), offset)

    def resized(self, x: str, size: Operand, mode: str) -> str:
        """`N×C×H×W` at another height and width, filtered as Pillow filters."""
        # All four sizes are given, because ONNX Runtime's optimiser mishandles Resize's `axes`.
        sizes = self.op("Concat", self.op("Shape", x, end=2), size, axis=0)
        return self.op("Resize", x, "", "", sizes, mode=mode, antialias=1, exclude_outside=1, cubic_coeff_a=-0.5)

    def unit_length(self, rows: str) -> str:
        return self.op("Div", rows, self.op("Add", self.op("ReduceL2", rows, [1]), 1e-12))

    def include(self, network: OnnxModel, value: str) -> dict[str, str]:
        """Add a whole network that reads `value`, and return its outputs by name."""
        prefix = f"{next(self._numbers)}/"
        _add_prefix(inner := onnx.load_from_string(network.graph).graph, prefix)
        self._model.graph.node.append(helper.make_node("Identity", [value], [inner.input[0].name]))
        self._model.graph.node.extend(inner.node)
        self._model.graph.initializer.extend(inner.initializer)
        self._weights.update({prefix + name: array for name, array in network.weights.items()})
        return {output.name.removeprefix(prefix): output.name for output in inner.output}

    def model(self) -> OnnxModel:
        """The finished graph, without the nodes and weights that no output needs."""
        model = onnx.load_from_string(self._model.SerializeToString())
        needed, nodes = {output.name for output in model.graph.output}, []
        for node in reversed(self._model.graph.node):
            if needed.intersection(node.output):
                needed.update(_inputs(node))
                nodes.append(node)
        for field in ("node", "initializer", "value_info"):
            model.graph.ClearField(field)
        model.graph.node.extend(reversed(nodes))
        model.graph.initializer.extend(each for each in self._model.graph.initializer if each.name in needed)
        return OnnxModel(
            model.SerializeToString(), {name: self._weights[name] for name in self._weights if name in needed}
        )

    def standalone(self, metadata: Mapping[str, str]) -> bytes:
        """An ordinary ONNX file, with the weights inside."""
        model = onnx.load_from_string(self._model.SerializeToString())
        for tensor in model.graph.initializer:
            if tensor.name in self._weights:
                tensor.CopyFrom(numpy_helper.from_array(self._weights[tensor.name], tensor.name))
        helper.set_model_props(model, dict(metadata))
        return bytes(model.SerializeToString())

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        name = f"weight:{len(self._model.graph.initializer)}"
        if isinstance(operand, np.ndarray) and operand.ndim:
            self._weights[name] = np.ascontiguousarray(operand)
            self._model.graph.initializer.append(placeholder(name, operand))
        else:
            dtype = np.int64 if isinstance(operand, list) else getattr(operand, "dtype", np.float32)
            self._model.graph.initializer.append(numpy_helper.from_array(np.array(operand, dtype), name))
        return name
