"""One ONNX file that needs nothing of visionkit: pictures of any size in, calibrated probabilities out."""

import json
from pathlib import Path

import numpy as np
import onnx

from visionkit.base.outputs import OutputKind, require_free, write_output
from visionkit.base.progress import say
from visionkit.classifier.agreement import require_agreement
from visionkit.classifier.inputs import Sources
from visionkit.classifier.predictor import Predictor
from visionkit.errors import ModelError, SettingsError, StorageError
from visionkit.metrics.evaluation import by_index
from visionkit.runtime.graph import FLOAT, INT64, UINT8, Graph, Shape
from visionkit.runtime.onnx_model import OnnxModel, Weights
from visionkit.runtime.onnx_runtime import OnnxRuntime
from visionkit.transforms import Preset

_FORMATS = "The formats are ONNX, a file that ends in .onnx, and timm, a folder (--format timm, or format='timm')."
# Any other dot may be part of a folder's name, as in resnet18.v2.
_MODEL_FILES = {
    *(".onnx", ".ort", ".tflite", ".litert", ".mlpackage", ".mlmodel", ".mlmodelc", ".pt", ".pth", ".pte", ".ptl"),
    *(".torchscript", ".pb", ".h5", ".keras", ".engine", ".safetensors", ".gguf", ".bin", ".xml", ".pkl", ".zip"),
}


def _is_export(content: bytes) -> bool:
    try:
        model = onnx.load_from_string(content)
    except Exception:  # protobuf's error, which onnx doesn't export.
        return False
    names = [each.name for each in model.graph.input] + [each.key for each in model.metadata_props]
    return names in (["pictures", "classes"], ["pictures", "classes", "thresholds"])


ONNX_EXPORT = OutputKind("an ONNX export", (".onnx",), _is_export)


def export(
    model: Predictor, weights: Weights, path: Path, format: str, pictures: Sources | None, overwrite: bool
) -> None:
    if format not in ("onnx", "timm"):
        raise SettingsError(f"There is no format {format!r}. {_FORMATS}")
    suffix = path.suffix.lower()
    if suffix in _MODEL_FILES if format == "timm" else suffix not in ("", ".onnx"):
        raise SettingsError(f"{path} would not be a {suffix} file. {_FORMATS}")
    if format == "timm":
        from visionkit.classifier.timm_folder import export_timm

        agreed = export_timm(model, weights, path, pictures, overwrite)
    else:
        agreed = _export_onnx(model, path, pictures, overwrite)
    say(f"The export agrees with predict on {agreed}.")


def _export_onnx(model: Predictor, path: Path, pictures: Sources | None, overwrite: bool) -> str:
    require_free(path, ONNX_EXPORT)
    if path.exists() and not overwrite:
        raise StorageError(f"{path} exists. Choose another name, or pass --overwrite (overwrite=True).")
    content = _standalone_graph(model)
    runtime = OnnxRuntime(OnnxModel(content, {}))
    agreed = require_agreement(model, lambda image: runtime(np.asarray(image)[None])["probabilities"][0], pictures)
    write_output(path, ONNX_EXPORT, content)
    return agreed


def _standalone_graph(model: Predictor) -> bytes:
    if model.card.preset is None:
        raise ModelError(
            "This model was trained with your own transform, which can't go into an ONNX graph. "
            "Train with preset= (see visionkit.transforms) to export it."
        )
    graph = Graph()
    pictures = graph.input("pictures", UINT8, ["N", "H", "W", 3])
    outputs = graph.include(model.network, shrunk(graph, pictures, model.card.preset))
    card = model.card
    shape: Shape = ["N", len(card.classes)]
    logits = graph.op("Div", outputs["logits"], card.temperature)
    familiarity = model.familiarity
    distances = familiarity.add_to(graph, outputs["features"], outputs["logits"]) if familiarity else None
    if distances and familiarity and familiarity.softening is not None:
        onset, slope = familiarity.softening.tolist()
        beyond = graph.op("Relu", graph.op("Sub", graph.op("Unsqueeze", distances, [1]), onset))
        logits = card.task.add_softened(graph, logits, graph.op("Add", graph.op("Mul", beyond, slope), 1.0))
    probabilities = graph.op(card.task.activation, logits)
    graph.output("probabilities", probabilities, shape)
    if distances:
        graph.output("unfamiliarity", distances, ["N"])
    metadata = {"classes": json.dumps(model.classes)}
    if card.needs_thresholds:
        answers = card.task.add_answers(
            graph, probabilities, by_index(card.thresholds, card.classes), len(card.classes)
        )
        graph.output("answers", answers, shape, onnx.TensorProto.BOOL)
        metadata["thresholds"] = json.dumps(card.thresholds)
    return graph.standalone(metadata)


def shrunk(graph: Graph, pictures: str, preset: Preset) -> str:
    """ONNX's part of a preset: what `Preset.store` does with Pillow."""
    size = list(preset.input_shape[1:])
    x = graph.op("Cast", pictures, to=FLOAT)
    if preset.grey:
        x = graph.op("Round", graph.op("MatMul", x, np.array([[0.299], [0.587], [0.114]], np.float32)))
    x = graph.op("Transpose", x, perm=[0, 3, 1, 2])
    keeps_shape, sides = preset.fit in ("crop", "pad"), graph.op("Identity", size)
    if keeps_shape:
        sides = graph.op("Cast", graph.op("Shape", x, start=2), to=FLOAT)
        ratios = graph.op("Div", graph.op("Cast", size, to=FLOAT), sides)
        sides = graph.op("Mul", sides, graph.op("ReduceMax" if preset.fit == "crop" else "ReduceMin", ratios))
        sides = graph.op("Cast", graph.op("Max", graph.op("Add", sides, 0.5), 1.0), to=INT64)
    # Like Pillow: across first and then down, rounding half up after each.
    across = graph.op("Concat", graph.op("Shape", x, start=2, end=3), graph.op("Slice", sides, [1], [2]), axis=0)
    for step in (across, sides):
        x = graph.resized(x, step, "linear" if preset.resample == "bilinear" else "cubic")
        x = graph.op("Clip", graph.op("Floor", graph.op("Add", x, 0.5)), 0.0, 255.0)
    if keeps_shape:
        x = graph.op("CenterCropPad", x, size, axes=[2, 3])
    return graph.op("Transpose", graph.op("Cast", x, to=UINT8), perm=[0, 2, 3, 1])
