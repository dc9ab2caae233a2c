"""The heads inside a saved model's graph: read them, and put others in their place.

The graph holds each head's landmarks and coefficients. The model's training weights say which pictures the landmarks
are, and what their labels were.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from visionkit.base.threads import chunks
from visionkit.core.task import Task
from visionkit.heads.cascade import Cascade
from visionkit.heads.embedding import Floats
from visionkit.heads.kernel import Head, Labels
from visionkit.heads.ridge import Kernel
from visionkit.runtime.graph import FLOAT, placeholder
from visionkit.runtime.onnx_model import OnnxModel, Weights

_HEAD = ["Cast", "Gemm", "Sub", "Mul", "Exp", "MatMul", "Add"]
# Format 1 didn't store the ridge, but chose it from these.
_FORMAT_1_RIDGES = (0.005, 0.03, 0.2, 1.0)
_CHUNK = 1024

VECTORS = ("features", "strong_features")
"""The outputs of `with_vectors`, for the first head and a cascade's second."""


def training_weights(labels: Labels, head: Head, cascade: Cascade | None, rows: NDArray[Any] | None = None) -> Weights:
    """What adding pictures takes besides the graph. `rows` are the pictures of `head`, unless it had them all."""
    arrays = {"labels": labels.values, "groups": labels.groups, "clusters": labels.clusters}
    heads = [(head, head.rows if rows is None else rows[head.rows])]
    if cascade:
        heads.append((cascade.strong, cascade.chosen[cascade.strong.rows]))
        arrays["cascade"] = np.array([cascade.threshold, cascade.share])
    for number, (each, pictures) in enumerate(heads):
        arrays[f"head/{number}/pictures"], arrays[f"head/{number}/scale"] = pictures, each.correction.scale
        arrays[f"head/{number}/ridge"] = np.array([each.kernel.ridge], float)
    return arrays


@dataclass(frozen=True)
class SavedHead:
    kernel: Kernel
    landmarks: NDArray[np.float16]
    pictures: NDArray[np.intp]
    """The landmarks' rows in the labels."""
    aims: NDArray[np.floating[Any]]
    """The targets on the landmarks that give this very head. For a large set, they carry its other pictures too."""


@dataclass(frozen=True)
class Saved:
    labels: Labels
    """A negative group means that the picture's copies are not known, as in format 1."""
    heads: list[SavedHead]
    cascade: list[float] | None
    """The threshold and the share."""


def read_heads(network: OnnxModel, stored: Weights, task: Task, classes: int) -> Saved:
    """Raises a ValueError, KeyError or IndexError for a graph that holds no such heads."""
    graph = onnx.load_from_string(network.graph).graph
    found = [_arrays(graph, network.weights, nodes) for nodes in _head_nodes(graph)]
    if not stored:
        # Format 1 centred the targets. Only under the right ridge are they 0 and 1 again.
        [(sharpness, landmarks, coefficients, fitted)] = found
        aims = {ridge: fitted + ridge * coefficients + 1 / classes for ridge in _FORMAT_1_RIDGES}
        ridge, rows = min(aims, key=lambda each: np.square(aims[each].max(axis=1) - 1).sum()), np.arange(len(fitted))
        labels = Labels(task, classes, aims[ridge].argmax(axis=1), -1 - rows, rows)
        return Saved(labels, [SavedHead(Kernel(sharpness, ridge), landmarks, rows, aims[ridge])], None)
    heads = []
    for number, (sharpness, landmarks, coefficients, fitted) in enumerate(found):
        [ridge], scale, pictures = (stored[f"head/{number}/{name}"] for name in ("ridge", "scale", "pictures"))
        kernel = Kernel(sharpness, float(ridge))
        heads.append(SavedHead(kernel, landmarks, pictures, (fitted + kernel.ridge * coefficients) / scale))
    labels = Labels(task, classes, stored["labels"], stored["groups"], stored["clusters"])
    return Saved(labels, heads, None if len(heads) == 1 else stored["cascade"].tolist())


def with_vectors(network: OnnxModel) -> OnnxModel:
    """The network with the vector of each head as an output. A cascade then doubts every picture."""
    model = onnx.load_from_string(network.graph)
    for branch in filter(_head_nodes_within, model.graph.node):
        _set_threshold(model.graph, np.inf)
        for attribute in branch.attribute:
            [vector] = [nodes["Gemm"].input[0] for nodes in _head_nodes(attribute.g)] or VECTORS[:1]
            attribute.g.node.append(helper.make_node("Identity", [vector], [attribute.name]))
            attribute.g.output.append(helper.make_tensor_value_info(attribute.name, FLOAT, None))
        branch.output.append(VECTORS[1])
        model.graph.output.append(helper.make_tensor_value_info(VECTORS[1], FLOAT, None))
    return OnnxModel(model.SerializeToString(), network.weights)


def with_heads(network: OnnxModel, head: Head, cascade: Cascade | None, bias: Floats) -> OnnxModel:
    """The network with these heads in place of its own, and `bias` added to their answer."""
    model, weights = onnx.load_from_string(network.graph), dict(network.weights)
    graph = model.graph
    last = _last(graph, "Add").input[1]
    weights[last] = np.zeros_like(bias)
    for nodes, each in zip(_head_nodes(graph), [head, cascade.strong] if cascade else [head], strict=True):
        weights[nodes["Cast"].input[0]] = each.landmarks
        weights[nodes["MatMul"].input[1]] = np.ascontiguousarray(each.coefficients)
        weights[nodes["Add"].input[1]] = each.correction.bias
        _set_constant(graph, nodes["Mul"], each.kernel.sharpness)
    weights[last] = weights[last] + bias  # In format 1, that is the head's own.
    if cascade:
        _set_threshold(graph, cascade.threshold)
    for tensor in graph.initializer:
        if tensor.name in weights:
            tensor.CopyFrom(placeholder(tensor.name, weights[tensor.name]))
    [logits] = [output for output in graph.output if output.name == "logits"]
    logits.type.tensor_type.shape.dim[1].dim_value = len(bias)
    return OnnxModel(model.SerializeToString(), weights)


def _arrays(
    graph: onnx.GraphProto, weights: Weights, nodes: dict[str, onnx.NodeProto]
) -> tuple[float, NDArray[np.float16], Floats, Floats]:
    """A head's sharpness, landmarks and coefficients, and its scores for the landmarks."""
    kernel = Kernel(numpy_helper.to_array(_constant(graph, nodes["Mul"])).item(), 0)
    landmarks, coefficients = weights[nodes["Cast"].input[0]], weights[nodes["MatMul"].input[1]]
    vectors = landmarks.astype(np.float32)
    fitted = [kernel.of(vectors[part] @ vectors.T) @ coefficients for part in chunks(range(len(vectors)), _CHUNK)]
    return kernel.sharpness, landmarks, coefficients, np.concatenate(fitted)


def _last(graph: onnx.GraphProto, kind: str) -> onnx.NodeProto:
    nodes: Sequence[onnx.NodeProto] = graph.node
    return [node for node in nodes if node.op_type == kind][-1]


def _constant(graph: onnx.GraphProto, node: onnx.NodeProto) -> onnx.TensorProto:
    tensors: dict[str, onnx.TensorProto] = {each.name: each for each in graph.initializer}
    return tensors[node.input[1]]


def _set_constant(graph: onnx.GraphProto, node: onnx.NodeProto, value: float) -> None:
    _constant(graph, node).CopyFrom(numpy_helper.from_array(np.array(value, np.float32), node.input[1]))


def _set_threshold(graph: onnx.GraphProto, threshold: float) -> None:
    _set_constant(graph, _last(graph, "Less"), threshold)


def _head_nodes(graph: onnx.GraphProto) -> list[dict[str, onnx.NodeProto]]:
    """The nodes of each head, by their operators, as `Head.add_to` writes them."""
    kinds, found = [node.op_type for node in graph.node], []
    for at, node in enumerate(graph.node):
        if kinds[at : at + len(_HEAD)] == _HEAD:
            found.append(dict(zip(_HEAD, graph.node[at : at + len(_HEAD)], strict=True)))
        found += _head_nodes_within(node)
    return found


def _head_nodes_within(node: onnx.NodeProto) -> list[dict[str, onnx.NodeProto]]:
    return [nodes for attribute in node.attribute for nodes in _head_nodes(attribute.g)]
