"""Rare classes, and adding to a model. Everything is scored on training pictures that were left out of the fit.

python benchmarks/rare_classes.py DATA QUALITY [dogs] [cut] [uneven] [adding]
"""

import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import visionkit as vk
from visionkit.core import correction

DRAWS = 4
MOST = 600
SETS: dict[str, tuple[str, dict[str, Any]]] = {
    "pets": ("pets/train", {}),
    "trash": ("trash/train", {}),
    "blood": ("blood/train", {}),
    "aerial": ("aerial/train.csv", {"label_column": "scene"}),
    "gala": ("gala/fit.csv", {}),
    "fruit": ("fruit/train", {}),
}


def opened(name: str, most: int = MOST) -> vk.ImageDataset:
    data = vk.open_dataset(root / SETS[name][0], **SETS[name][1])
    return data.subset(np.sort(np.random.default_rng(0).permutation(len(data))[:most]))


def fit(data: vk.ImageDataset, **settings: Any) -> vk.Classifier:
    return vk.Trainer(quality=quality, quiet=True, **settings).fit(data)


def uncorrected(data: vk.ImageDataset) -> vk.Classifier:
    with patch.object(correction, "_RARE", np.inf):
        return fit(data)


def right(model: vk.Classifier, data: vk.ImageDataset) -> float:
    answers = zip(model.predict(data), data.samples, strict=True)
    return float(np.mean([answer.label == sample.label for answer, sample in answers]))


def shuffled(chosen: Any, draw: int) -> Any:
    return np.random.default_rng(draw).permutation(np.flatnonzero(chosen))


def show(title: str, rows: list[list[float]], *columns: str) -> None:
    cells = (
        f"{name} {np.mean(each):.1%} ({min(each):.1%} to {max(each):.1%})"
        for name, *each in zip(columns, *rows, strict=True)
    )
    print(f"{title}: {', '.join(cells)}", flush=True)


def dogs() -> None:
    """There are 400 cats. Where all are trained on, their figure is the held-out one."""
    data = opened("pets", 800)
    for cat_count, dog_count, balance in ((400, 4, None), (300, 4, None), (300, 2, None), (300, 2, "weights")):
        rows = []
        for draw in range(DRAWS):
            cats, dogs = (shuffled(data.labels == label, draw) for label in (0, 1))
            model = fit(data.subset([*cats[:cat_count], *dogs[:dog_count]]), balance=balance)
            held_out, others = model.validation.per_class[data.classes[0]].recall, data.subset(cats[cat_count:])
            rows.append([right(model, data.subset(dogs[-40:])), right(model, others) if len(others) else held_out])
        show(f"{cat_count} cats, {dog_count} dogs, balance={balance}", rows, "dogs", "cats")


def cut() -> None:
    for name in ("trash", "blood", "aerial"):
        data = opened(name)
        for count in (2, 4, 10):
            rows = []
            for draw in range(DRAWS):
                is_rare = data.labels == draw % len(data.classes)
                rare, others = shuffled(is_rare, draw), shuffled(~is_rare, draw)
                train = data.subset([*rare[:count], *others[100:]])
                models = uncorrected(train), fit(train)
                parts = data.subset(rare[count:][:40]), data.subset(others[:100])
                rows.append([right(model, part) for part in parts for model in models])
            show(f"{name}, {count} pictures", rows, "rare before", "rare", "others before", "others")


def uneven() -> None:
    for name in ("gala", "trash", "fruit"):
        data = opened(name, 1200)
        for title, model in (("uncorrected", uncorrected(data)), ("corrected", fit(data))):
            scored = model.validation
            print(f"{name}, {title}: {scored.headline}, calibration error {scored.calibration_error:.3f}", flush=True)


def adding() -> None:
    for name in ("trash", "blood", "aerial"):
        data, rows = opened(name), []
        for draw in range(DRAWS):
            test, train = np.split(shuffled(data.labels >= 0, draw), [len(data) // 4])
            models = [fit(data.subset(train))]
            for is_new in (np.arange(len(train)) % 2 == 0, data.labels[train] == draw % len(data.classes)):
                old, new = (vk.ImageDataset(data.samples[at] for at in train[part]) for part in (~is_new, is_new))
                models.append(vk.Trainer(model=fit(old), quiet=True).fit(new))
            rows.append([right(model, data.subset(test)) for model in models])
        show(name, rows, "anew", "half added", "a class added")


if __name__ == "__main__":
    root, quality = Path(sys.argv[1]), sys.argv[2]
    for part in (dogs, cut, uneven, adding):
        if part.__name__ in sys.argv[3:] or not sys.argv[3:]:
            part()
