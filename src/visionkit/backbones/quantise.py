"""One pass that turns the large matrix products of any ONNX graph into 8-bit ones, which run over twice as fast.

Each token gets a range of its own, so an answer never depends on the rest of its batch.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from visionkit.runtime.graph import FLOAT, Graph
from visionkit.runtime.onnx_model import OnnxModel
from visionkit.runtime.onnx_runtime import OnnxRuntime

# A smaller product takes less time than scaling its input would.
_SMALLEST_MATRIX = 50_000


@dataclass(frozen=True)
class _Matrix:
    levels: NDArray[np.int8]
    step: NDArray[np.float32]


def quantised(model: OnnxModel, batch: NDArray[Any]) -> OnnxModel:
    """`batch` is a typical input. It shows which products get mostly positive values, and can use finer steps."""
    matrices = _matrices(model)
    if not matrices:
        return model
    trial, ranges = _rewritten(model, matrices, defaultdict(lambda: 128))
    for name, (low, high) in ranges.items():
        trial.output(f"zero/{name}", trial.op("Div", low, trial.op("Sub", low, high)), None)
    shares = OnnxRuntime(trial.model())(batch)
    zeros = {name: int(255 * np.median(np.nan_to_num(shares[f"zero/{name}"]).clip(0.03, 0.97))) for name in ranges}
    return _rewritten(model, matrices, zeros)[0].model()


def _matrices(model: OnnxModel) -> dict[str, _Matrix]:
    """The weights of each large product, by the name of its result."""
    nodes = onnx.load_from_string(model.graph).graph.node
    arrays = {name: array for name, array in model.weights.items() if array.ndim == 2 and array.size > _SMALLEST_MATRIX}
    arrays |= {n.output[0]: arrays[n.input[0]].T for n in nodes if n.op_type == "Transpose" and n.input[0] in arrays}
    return {n.output[0]: _rounded(arrays[n.input[1]]) for n in nodes if n.op_type == "MatMul" and n.input[1] in arrays}


def _rounded(matrix: NDArray[Any]) -> _Matrix:
    # x86 processors without VNNI add each two neighbouring products in 16 bits. So that they can't overflow, and
    # answer differently from other processors, the sum of two neighbouring weights must fit in 8 bits too.
    pairs = matrix[:-1:2] + matrix[1::2]
    step = np.maximum(np.abs(matrix).max(axis=0), np.abs(pairs).max(axis=0)) / 127 + np.float32(1e-20)
    return _Matrix(np.ascontiguousarray(np.round(matrix / step).astype(np.int8)), step)


def _rewritten(
    model: OnnxModel, matrices: Mapping[str, _Matrix], zeros: Mapping[str, int]
) -> tuple[Graph, dict[str, tuple[str, str]]]:
    """The graph, and the names of each product's lowest and highest inputs."""
    ranges = {}

    def product(graph: Graph, node: onnx.NodeProto) -> str | None:
        if (matrix := matrices.get(name := node.output[0])) is None:
            return None
        x, zero = node.input[0], np.array(zeros[name], np.uint8)
        low, high = ranges[name] = graph.op("ReduceMin", x, [-1]), graph.op("ReduceMax", x, [-1])
        step = graph.op("Max", graph.op("Div", low, -float(zero)), graph.op("Div", high, 255.0 - float(zero)), 1e-20)
        levels = graph.op("QuantizeLinear", graph.op("Mul", x, graph.op("Reciprocal", step)), 1.0, zero)
        sums = graph.op("Cast", graph.op("MatMulInteger", levels, matrix.levels, zero), to=FLOAT)
        return graph.op("Mul", graph.op("Mul", sums, matrix.step), step)

    return Graph.rewriting(model, product), ranges
