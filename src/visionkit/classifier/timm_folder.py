"""Write a model as a folder that `timm.create_model("local-dir:…", pretrained=True)` loads."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

import safetensors.numpy

from visionkit.base.files import write_file
from visionkit.errors import ModelError
from visionkit.models.catalogue import TIMM, timm_arguments, timm_config

if TYPE_CHECKING:
    from visionkit.classifier.model import Classifier

_CROP_MODES = {"crop": "center", "pad": "border"}


def export_timm(model: Classifier, folder: Path) -> None:
    card, preset = model.card, model.card.preset
    if card.provider != TIMM or preset is None:
        raise ModelError(
            f"timm can't hold this model ({card.architecture}), because it is not one timm network with a preset. "
            "Train with a network's name, such as --model mobilenetv3_large_100, or export it as ONNX."
        )
    known = timm_config(card.architecture)
    heads = (known.classifier,) if isinstance(known.classifier, str) else tuple(known.classifier or ())
    # With the temperature in the last layer, a softmax of timm's logits gives `predict`'s probabilities.
    last_layer = {f"{head}.{kind}" for head in heads for kind in ("weight", "bias")}
    weights = {name: array / card.temperature if name in last_layer else array for name, array in model.weights.items()}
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
            "crop_mode": _CROP_MODES.get(preset.fit or "", "squash"),
            "mean": (-offset / factor / 255).round(6).tolist(),
            "std": (1 / factor / 255).round(6).tolist(),
            "num_classes": len(card.classes),
            "classifier": known.classifier,
            "license": known.license,
        },
    }
    write_file(folder / "model.safetensors", safetensors.numpy.save(weights))
    write_file(folder / "config.json", json.dumps(config, indent=1))
