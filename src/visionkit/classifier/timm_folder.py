"""Write a model as a folder that `timm.create_model("local-dir:…", pretrained=True)` loads."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import timm
import torch
from numpy.typing import NDArray
from PIL import Image
from timm.data.config import resolve_data_config
from timm.data.transforms_factory import create_transform

from visionkit.base import outputs
from visionkit.base.files import write_file
from visionkit.classifier.agreement import Exported, require_agreement
from visionkit.classifier.card import Card
from visionkit.classifier.folder import require_free
from visionkit.classifier.inputs import Sources
from visionkit.classifier.predictor import Predictor
from visionkit.errors import ModelError
from visionkit.models.catalogue import TIMM, timm_arguments, timm_config
from visionkit.runtime.onnx_model import Weights

_CONFIG_FILE, _WEIGHTS_FILE = "config.json", "model.safetensors"
_KEYS = ["architecture", "num_classes", "label_names", "model_args", "pretrained_cfg"]
_EXPORT = "part of an export for timm"


def _is_config(content: bytes) -> bool:
    """timm's own files always have `num_features` too."""
    try:
        return list(json.loads(content)) in (_KEYS, [*_KEYS, "task", "thresholds"])
    except (ValueError, TypeError):
        return False


_CONFIG = outputs.OutputKind(_EXPORT, (".json",), _is_config)


def export_timm(model: Predictor, weights: Weights, folder: Path, pictures: Sources | None, overwrite: bool) -> str:
    require_free(folder, overwrite=overwrite)
    # Weights bear no mark, so without a receipt they are ours if the config beside them is.
    is_export = outputs.is_replaceable(folder / _CONFIG_FILE, _CONFIG)
    kinds = {_WEIGHTS_FILE: outputs.OutputKind(_EXPORT, (".safetensors",), lambda _: is_export), _CONFIG_FILE: _CONFIG}
    for name, kind in kinds.items():
        outputs.require_free(folder / name, kind)
    files = _files(model.card, weights)
    # timm has no unfamiliarity, and so can't lower the probabilities of far pictures.
    agreed = require_agreement(replace(model, familiarity=None), _loaded(files, model.card), pictures)
    for name, kind in kinds.items():
        outputs.write_output(folder / name, kind, files[name])
    return agreed


def _files(card: Card, weights: Weights) -> dict[str, bytes]:
    preset = card.preset
    if card.provider != TIMM or preset is None:
        raise ModelError(
            f"timm can't hold this model ({card.architecture}), because it is not one timm network with a preset. "
            "Train with a network's name, such as --model mobilenetv3_large_100, or export it as ONNX."
        )
    if preset.fit == "pad":
        raise ModelError(
            "This model pads pictures with black and timm pads with the mean colour, so its answers would differ. "
            "Export it as ONNX, or train with a squash or crop preset."
        )
    known = timm_config(card.architecture)
    heads = (known.classifier,) if isinstance(known.classifier, str) else tuple(known.classifier or ())
    # With the temperature in the last layer, a softmax of timm's logits gives `predict`'s probabilities.
    last_layer = {f"{head}.{kind}" for head in heads for kind in ("weight", "bias")}
    weights = {name: array / card.temperature if name in last_layer else array for name, array in weights.items()}
    factor, offset = (values.ravel().astype(float) for values in preset.scaling)
    config = {
        "architecture": card.architecture.partition(".")[0],
        "num_classes": len(card.classes),
        "label_names": card.classes,
        "model_args": timm_arguments(card.architecture, card.input_shape),
        "pretrained_cfg": {
            "input_size": card.input_shape,
            "fixed_input_size": known.fixed_input_size,
            "interpolation": preset.resample or "bicubic",
            "crop_pct": 1.0,
            "crop_mode": "center" if preset.fit == "crop" else "squash",
            "mean": (-offset / factor / 255).round(6).tolist(),
            "std": (1 / factor / 255).round(6).tolist(),
            "num_classes": len(card.classes),
            "classifier": known.classifier,
            "license": known.license,
        },
    }
    if card.needs_thresholds:
        config |= {"task": card.task.name, "thresholds": card.thresholds}
    return {_WEIGHTS_FILE: safetensors.numpy.save(weights), _CONFIG_FILE: json.dumps(config, indent=1).encode()}


def _loaded(files: dict[str, bytes], card: Card) -> Exported:
    """The export as timm itself loads it and prepares pictures for it."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, torch.random.fork_rng(devices=[]):
        for name, content in files.items():
            write_file(Path(folder, name), content, durable=False)
        module = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    config = resolve_data_config(model=module)
    transform = create_transform(**config)

    def probabilities(image: Image.Image) -> NDArray[Any]:
        with torch.no_grad():
            logits = module(transform(image.convert("L") if config["input_size"][0] == 1 else image)[None])
        return np.asarray(card.task.probabilities(logits.numpy())[0])

    return probabilities
