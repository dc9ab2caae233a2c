"""DINOv2-small as an ONNX graph, written straight from timm's weights, with its dense layers in 8 bits.

That runs twice as fast as floats. The head is fitted on these very features, so nothing changes after training.
"""

import numpy as np
from PIL import Image

from visionkit.runtime.graph import FLOAT, Graph
from visionkit.runtime.onnx_model import Weights

_WIDTH, _HEADS, _PATCH, _DEPTH = 384, 6, 14, 12
_TAPS = {5: "texture", 8: "texture", 10: "object", 11: "object"}
# Seven bits, because x86 processors without VNNI overflow on eight.
_WEIGHT_LEVELS = 63


def dinov2(graph: Graph, pictures: str, weights: Weights, side: int) -> dict[str, list[str]]:
    """Add the network, and return the class token and mean token of some blocks, by depth."""

    def dense(x: str, name: str, gain: str = "") -> str:
        factor = weights[gain] if gain else np.float32(1)
        matrix = weights[f"{name}.weight"].T * factor
        step = np.abs(matrix).max(axis=0) / _WEIGHT_LEVELS + np.float32(1e-20)
        # Each token has its own range, so an answer never depends on the rest of its batch.
        peak, zero = graph.op("ReduceMax", graph.op("Abs", x), [2]), np.array(128, np.uint8)
        levels = graph.op("QuantizeLinear", graph.op("Div", x, peak), 1 / 127, zero)
        product = graph.op("MatMulInteger", levels, np.round(matrix / step).astype(np.int8), zero)
        x = graph.op("Mul", graph.op("Mul", graph.op("Cast", product, to=FLOAT), step / 127), peak)
        return graph.op("Add", x, weights[f"{name}.bias"] * factor)

    def norm(x: str, name: str) -> str:
        return graph.op("LayerNormalization", x, weights[f"{name}.weight"], weights[f"{name}.bias"], epsilon=1e-6)

    def attention(x: str) -> str:
        query, key, value = (
            graph.op("Transpose", graph.op("Reshape", part, [0, 0, _HEADS, -1]), perm=order)
            for part, order in zip(
                graph.ops("Split", 3, x, axis=2, num_outputs=3), ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True
            )
        )
        scores = graph.op("Mul", graph.op("MatMul", query, key), (_WIDTH / _HEADS) ** -0.5)
        mixed = graph.op("MatMul", graph.op("Softmax", scores), value)
        return graph.op("Reshape", graph.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, _WIDTH])

    def gelu(x: str) -> str:
        return graph.op(
            "Mul", graph.op("Mul", x, graph.op("Add", graph.op("Erf", graph.op("Div", x, 2**0.5)), 1.0)), 0.5
        )

    projection = weights["patch_embed.proj.weight"], weights["patch_embed.proj.bias"]
    x = graph.op("Conv", pictures, *projection, strides=[_PATCH] * 2)
    x = graph.op("Transpose", graph.op("Reshape", x, [0, _WIDTH, -1]), perm=[0, 2, 1])
    x = graph.op("Add", graph.op("Pad", x, [0, 1, 0, 0, 0, 0]), _positions(weights, side // _PATCH))
    taps: dict[str, list[str]] = {"object": [], "texture": []}
    for depth in range(_DEPTH):
        block = f"blocks.{depth}"
        inner = attention(dense(norm(x, f"{block}.norm1"), f"{block}.attn.qkv"))
        x = graph.op("Add", x, dense(inner, f"{block}.attn.proj", f"{block}.ls1.gamma"))
        inner = gelu(dense(norm(x, f"{block}.norm2"), f"{block}.mlp.fc1"))
        x = graph.op("Add", x, dense(inner, f"{block}.mlp.fc2", f"{block}.ls2.gamma"))
        if depth in _TAPS:
            tokens = norm(x, "norm")
            taps[_TAPS[depth]] += [graph.op("Slice", tokens, [0], [1], [1]), graph.op("ReduceMean", tokens, [1])]
    return taps


def _positions(weights: Weights, cells: int) -> np.ndarray:
    """The class token, then the position codes resized to this grid."""
    first, codes = np.split(weights["pos_embed"][0], [1])
    planes = codes.T.reshape(_WIDTH, *[round(len(codes) ** 0.5)] * 2).copy()
    resized = [
        np.asarray(Image.fromarray(each).resize((cells, cells), Image.Resampling.BICUBIC)).ravel() for each in planes
    ]
    return np.concatenate([first + weights["cls_token"][0], np.transpose(resized)])
