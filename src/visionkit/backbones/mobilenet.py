"""MobileNetV3-large as an ONNX graph, written straight from timm's weights.

Importing torch and timm to export it would take longer than most trainings. A test holds it equal to timm's.
"""

import numpy as np

from visionkit.runtime.graph import Graph
from visionkit.runtime.onnx_model import Weights

_STRIDES = (1, 2, 2, 2, 1, 2)
_FIRST_HARD_SWISH_STAGE = 3


def mobilenet(graph: Graph, pictures: str, weights: Weights, side: int) -> dict[str, list[str]]:
    """Add the network, and return its pooled activations by depth."""

    def conv(x: str, name: str, norm: str = "", stride: int = 1, depthwise: bool = False) -> str:
        kernel = weights[f"{name}.weight"]
        if norm:
            gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + np.float32(1e-5))
            kernel = kernel * gain[:, None, None, None]
            bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
        else:
            bias = weights[f"{name}.bias"]
        pads, group = [kernel.shape[2] // 2] * 4, len(kernel) if depthwise else 1
        return graph.op("Conv", x, kernel, bias, strides=[stride] * 2, pads=pads, group=group)

    def pool(x: str) -> str:
        return graph.op("GlobalAveragePool", x)

    def inverted_residual(x: str, name: str, stride: int, activation: str) -> str:
        x = graph.op(activation, conv(x, f"{name}.conv_pw", f"{name}.bn1"))
        x = graph.op(activation, conv(x, f"{name}.conv_dw", f"{name}.bn2", stride, depthwise=True))
        if f"{name}.se.conv_reduce.weight" in weights:
            gate = conv(graph.op("Relu", conv(pool(x), f"{name}.se.conv_reduce")), f"{name}.se.conv_expand")
            x = graph.op("Mul", x, graph.op("HardSigmoid", gate, alpha=1 / 6))
        return conv(x, f"{name}.conv_pwl", f"{name}.bn3")

    x = graph.op("HardSwish", conv(pictures, "conv_stem", "bn1", stride=2))
    inner = graph.op("Relu", conv(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1", depthwise=True))
    stages = [graph.op("Add", x, conv(inner, "blocks.0.0.conv_pw", "blocks.0.0.bn2"))]
    for stage in range(1, len(_STRIDES)):
        activation = "HardSwish" if stage >= _FIRST_HARD_SWISH_STAGE else "Relu"
        x = inverted_residual(stages[-1], f"blocks.{stage}.0", _STRIDES[stage], activation)
        block = 1
        while f"blocks.{stage}.{block}.conv_pw.weight" in weights:
            x = graph.op("Add", x, inverted_residual(x, f"blocks.{stage}.{block}", 1, activation))
            block += 1
        stages.append(x)
    pooled = pool(graph.op("HardSwish", conv(x, "blocks.6.0.conv", "blocks.6.0.bn1")))
    cells = -(-side // 16)
    step = cells // 3
    return {
        "object": [pooled, graph.op("HardSwish", conv(pooled, "conv_head"))],
        "texture": [pool(stage) for stage in stages[2:]],
        "layout": [graph.op("AveragePool", stages[3], kernel_shape=[cells - 2 * step] * 2, strides=[step] * 2)],
    }
