"""One ONNX file that needs nothing of visionkit: pictures of any size in, calibrated probabilities out."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from visionkit.base.files import write_file
from visionkit.base.progress import say
from visionkit.base.text import counted
from visionkit.classifier.folder import require_free
from visionkit.classifier.inputs import Sources, inputs_of
from visionkit.errors import DataError, ModelError, SettingsError, StorageError
from visionkit.runtime.graph import FLOAT, INT64, UINT8, Graph
from visionkit.runtime.onnx_model import OnnxModel
from visionkit.runtime.onnx_runtime import OnnxRuntime
from visionkit.transforms import Preset

if TYPE_CHECKING:
    from visionkit.classifier.model import Classifier

_MOST_CHECKED = 100
_DRAWN_SIZES = [(640, 480), (300, 500), (97, 61), (256, 256)] * 3
# The share of probability that may move, on average, since two resizers round differently.
_TOLERANCE = 0.03
_CLEAR_LEAD = 0.3


def export(model: Classifier, path: Path, format: str, pictures: Sources | None, overwrite: bool) -> None:
    if format == "timm":
        from visionkit.classifier.timm_folder import export_timm

        require_free(path, overwrite=overwrite)
        export_timm(model, path)
    elif format != "onnx":
        raise SettingsError(f"format must be 'onnx' or 'timm', not {format!r}.")
    elif path.exists() and not overwrite:
        raise StorageError(f"{path} exists. Choose another name, or pass --overwrite (overwrite=True).")
    else:
        _export_onnx(model, path, pictures)


def _export_onnx(model: Classifier, path: Path, pictures: Sources | None) -> None:
    content = _standalone_graph(model)
    runtime = OnnxRuntime(OnnxModel(content, {}))
    if pictures is not None:
        outcome = _check(model, runtime, pictures)
    else:
        with tempfile.TemporaryDirectory() as folder:
            outcome = f"{_check(model, runtime, _drawn_files(Path(folder)))}, drawn for the purpose"
    write_file(path, content)
    say(f"The export agrees with predict on {outcome}.")


def _standalone_graph(model: Classifier) -> bytes:
    if model.card.preset is None:
        raise ModelError(
            "This model was trained with your own transform, which can't go into an ONNX graph. "
            "Train with preset= (see visionkit.transforms) to export it."
        )
    graph = Graph()
    pictures = graph.input("pictures", UINT8, ["N", "H", "W", 3])
    outputs = graph.include(model.network, shrunk(graph, pictures, model.card.preset))
    logits = graph.op("Div", outputs["logits"], model.card.temperature)
    graph.output("probabilities", graph.op("Softmax", logits), ["N", len(model.classes)])
    if model.familiarity:
        graph.output("unfamiliarity", model.familiarity.add_to(graph, outputs["features"]), ["N"])
    return graph.standalone({"classes": json.dumps(model.classes)})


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


def _check(model: Classifier, runtime: OnnxRuntime, pictures: Sources) -> str:
    listed = list(inputs_of(pictures))
    listed = listed[:: max(1, -(-len(listed) // _MOST_CHECKED))]
    expected, got = [], []
    for each, prediction in zip(listed, model.predict(listed), strict=True):
        if prediction.error is None:
            expected.append(list(prediction.probabilities.values()))
            whole = np.asarray(model.preparer.read(each.readable(), whole=True))
            got.append(runtime(whole[None])["probabilities"][0])
    if not expected:
        raise DataError("None of the pictures for checking the export can be read.")
    ours, theirs = np.array(expected), np.array(got)
    same = ours.argmax(axis=1) == theirs.argmax(axis=1)
    clear = np.diff(np.sort(ours)[:, -2:])[:, 0] > _CLEAR_LEAD
    moved = np.abs(ours - theirs).sum(axis=1).mean() / 2
    if not moved <= _TOLERANCE or (clear & ~same).mean() > 0.01:
        raise ModelError(
            f"The exported graph disagrees with predict: {(~same).sum()} of {len(same)} pictures changed class, "
            f"and {moved:.1%} of the probability moved. Nothing was written."
        )
    return f"{same.sum()} of {counted(len(same), 'picture')}"


def _drawn_files(folder: Path) -> list[Path]:
    rng = np.random.default_rng(0)
    paths = [folder / f"{number}.png" for number in range(len(_DRAWN_SIZES))]
    for path, size in zip(paths, _DRAWN_SIZES, strict=True):
        patches = Image.fromarray(rng.integers(0, 256, (9, 12, 3), dtype=np.uint8))
        patches.resize(size, Image.Resampling.NEAREST).save(path, compress_level=1)
    return paths
