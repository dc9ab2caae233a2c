"""One ONNX graph for the backbones and the heads on them: from shrunk pixels to logits and features."""

from collections.abc import Sequence

import numpy as np

from visionkit.backbones.extractor import Extractor
from visionkit.core.task import Task
from visionkit.heads.cascade import Cascade
from visionkit.heads.embedding import Floats
from visionkit.heads.kernel import Head
from visionkit.runtime.graph import UINT8, Graph
from visionkit.runtime.onnx_model import OnnxModel


def classifier_graph(
    extractors: Sequence[Extractor], head: Head, cascade: Cascade | None, bias: Floats, task: Task
) -> OnnxModel:
    graph = Graph()
    pixels = graph.input("pictures", UINT8, ["N", *extractors[0].stored.stored_shape])
    strong = cascade.strong.embedding.backbones if cascade else set()
    outputs = [
        graph.include(each.model, pixels) if number in head.embedding.backbones else {}
        for number, each in enumerate(extractors)
    ]
    vector = head.embedding.add_to(graph, outputs)
    scores = head.add_to(graph, vector)
    if cascade:
        below = graph.op("Less", task.add_margins(graph, scores), min(cascade.threshold, 1e30))
        doubted = graph.op("Reshape", graph.op("NonZero", below), [-1])

        def second_opinion() -> str:
            theirs = [{name: graph.op("Gather", x, doubted) for name, x in each.items()} for each in outputs]
            for number in strong - head.embedding.backbones:
                theirs[number] = graph.include(extractors[number].model, graph.op("Gather", pixels, doubted))
            ours = graph.op("Mul", graph.op("Gather", scores, doubted), 1 - cascade.share)
            added = cascade.strong.add_to(graph, cascade.strong.embedding.add_to(graph, theirs))
            mixed = graph.op("Add", ours, graph.op("Mul", added, cascade.share))
            return graph.op("ScatterND", scores, graph.op("Unsqueeze", doubted, [1]), mixed)

        scores = graph.branch(
            graph.op("Greater", graph.op("Size", doubted), np.array(0, np.int64)), second_opinion, scores
        )
    graph.output("logits", graph.op("Add", scores, bias), ["N", len(bias)])
    graph.output("features", vector, ["N", head.landmarks.shape[1]])
    return graph.model()
