"""Unfamiliar pictures, calibration and exports, on real pictures.

python benchmarks/trust.py DATA [unfamiliar] [recipes]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

import visionkit as vk

RECIPES = {
    "default": {},
    "default, balanced classes": {"balance": "weights"},
    "two backbones": {"quality": "best"},
    "tuned": {"model": "mobilenetv3_large_100"},
    "tuned, oversampled": {"model": "mobilenetv3_large_100", "balance": "oversample"},
    "from scratch": {"weights": None, "quality": "fast"},
}


def flagged(model: vk.Classifier, data: vk.ImageDataset) -> float:
    return float(np.mean([each.unfamiliar for each in model.predict(data)]))


def where(data: vk.ImageDataset, label: str, *, present: bool) -> vk.ImageDataset:
    return vk.ImageDataset(each for each in data.samples if (each.label == label) == present)


def agreement(model: vk.Classifier, data: vk.ImageDataset) -> list[str]:
    """The share of pictures on which bare ONNX Runtime gives `predict`'s class, at batch 1 and 3."""
    with tempfile.TemporaryDirectory() as folder:
        session = onnxruntime.InferenceSession(model.export(Path(folder, "model.onnx"), check_on=data))
    expected = [model.classes.index(each.label) for each in model.predict(data)]
    shares = []
    for size in (1, 3):
        batches = (
            [data[at][0] for at in range(len(data))[start : start + size]] for start in range(0, len(data), size)
        )
        got = np.concatenate([session.run(["probabilities"], {"pictures": np.stack(each)})[0] for each in batches])
        shares.append(f"{(got.argmax(axis=1) == expected).mean():.1%}")
    return shares


if __name__ == "__main__":
    root, parts = Path(sys.argv[1]), sys.argv[2:] or ["unfamiliar", "recipes"]
    train, test = vk.open_dataset(root / "trash/train"), vk.open_dataset(root / "trash/test")
    others = {"gala": vk.open_dataset(root / "gala/holdout.csv"), "pets": vk.open_dataset(root / "pets/test")}
    if "unfamiliar" in parts:
        model = vk.Trainer(quiet=True).fit(train)
        for name, data in {"its own test side": test, **others}.items():
            print(f"Flagged of {name}: {flagged(model, data):.1%}")
        for label in train.classes:
            model = vk.Trainer(quiet=True).fit(where(train, label, present=False))
            print(f"Flagged of {label}, left out of training: {flagged(model, where(test, label, present=True)):.1%}")
    for name, settings in RECIPES.items() if "recipes" in parts else []:
        model = vk.Trainer(quiet=True, **settings).fit(train)
        scored = model.evaluate(test)
        print(
            f"{name}: accuracy {scored.accuracy:.1%}, calibration error {scored.calibration_error:.3f}, "
            f"flagged of its own {flagged(model, test):.1%} and of pets {flagged(model, others['pets']):.1%}"
            + ("" if "balance" in settings else f", export agrees {agreement(model, test)}"),
            flush=True,
        )
