"""How often each caution and `unfamiliar` are right, and how well probabilities are calibrated, on real pictures.

    python benchmarks/trust.py DATA --quality fast --sets trash blood --parts scores left-out cautions

DATA holds the sets named in processes.py. The parts, each of which prints a Markdown table:

scores    Each set's model on its test split, on blank frames, on other sets and on JPEGs saved again.
left-out  A model for each class, trained without it.
cautions  Each fault is planted in each set with single labels, beside trials that have no fault.
recipes   Calibration and exports of several recipes, on trash. It ignores --quality and --sets.
"""

import argparse
import io
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import get_args

import numpy as np
import onnxruntime
from PIL import Image
from processes import LABEL_COLUMNS, SETS

import visionkit as vk
from visionkit.core.cautions import Kind

RECIPES = {
    "default": {},
    "default, balanced classes": {"balance": "weights"},
    "two backbones": {"quality": "best"},
    "tuned": {"model": "mobilenetv3_large_100"},
    "tuned, oversampled": {"model": "mobilenetv3_large_100", "balance": "oversample"},
    "from scratch": {"weights": None, "quality": "fast"},
}
# Its training split shows a few displays many times, and its test split other displays.
REPEATS_SCENES = "fruit"
# Their test splits hold a few copies of training pictures.
HAVE_COPIES = ("trash", "aerial", "gala")
BATCH = 50
MOST_LEFT_OUT = 8


@dataclass(frozen=True)
class Case:
    """One set, at one quality."""

    name: str
    data: Path
    quality: str

    def split(self, number: int) -> vk.ImageDataset:
        return opened(self.data / SETS[self.name][number], LABEL_COLUMNS.get(self.name))

    def fit(self, data: vk.ImageDataset) -> vk.Classifier:
        return vk.Trainer(quality=self.quality, quiet=True).fit(data)

    def foreign(self) -> list[vk.ImageDataset]:
        """A batch from each set of other pictures."""
        others = [name for name in SETS if SETS[name] != SETS[self.name] and name != "aerial-tags"]
        return [some(replace(self, name=name).split(1), BATCH) for name in others]


@cache
def opened(path: Path, column: str | None) -> vk.ImageDataset:
    return vk.open_dataset(path, label_column=column)


@cache
def trained(case: Case) -> tuple[vk.Classifier, vk.Evaluation, vk.Predictions]:
    model = case.fit(case.split(0))
    return model, model.evaluate(case.split(1)), model.predict(case.split(1))


def some(data: vk.ImageDataset, count: int, seed: int = 0) -> vk.ImageDataset:
    return data.subset(np.random.default_rng(seed).permutation(len(data))[:count].tolist())


def of_each_class(data: vk.ImageDataset, counts: Iterable[int]) -> vk.ImageDataset:
    """So many pictures of the first class, of the second, and so on. Further classes are dropped."""
    parts = (some(where(data, label), count) for label, count in zip(data.classes, counts, strict=False))
    return vk.ImageDataset(sample for part in parts for sample in part.samples)


def where(data: vk.ImageDataset, label: str, *, present: bool = True) -> vk.ImageDataset:
    return vk.ImageDataset(each for each in data.samples if (each.label == label) == present)


def saved_again(data: vk.ImageDataset, quality: int) -> vk.ImageDataset:
    files = [io.BytesIO() for _ in data.samples]
    for at, file in enumerate(files):
        data.read(at).save(file, "JPEG", quality=quality)
    pairs = zip(data.samples, files, strict=True)
    return vk.ImageDataset(replace(sample, path=None, picture=file.getvalue()) for sample, file in pairs)


def blank_frames() -> list[np.ndarray]:
    """Other sizes, shades and kinds of noise than training shows a model."""
    rng, shape = np.random.default_rng(1), (240, 320, 3)
    frames = [np.full(shape, shade) for shade in (0, 60, 200, 255)]
    frames += [rng.integers(0, 256, (size, size * 4 // 3, 3)) for size in (32, 160, 480, 1500)]
    frames += [rng.integers(0, 8, shape), rng.integers(245, 256, shape), rng.normal(128, 30, shape).clip(0, 255)]
    frames += [rng.integers(0, 256, (240, 320, 1)).repeat(3, axis=2)]
    return [frame.astype(np.uint8) for frame in frames]


def shaky_shots(data: vk.ImageDataset) -> vk.ImageDataset:
    """Thirty pictures, each shot five times, with one of two labels that mean nothing."""
    rng, scenes, shots = np.random.default_rng(0), some(data, 30), []
    for image in map(scenes.read, range(len(scenes))):
        for _ in range(5):
            box = np.abs([0, 0, 1, 1] - rng.uniform(0.02, 0.08, 4)) * np.tile(image.size, 2)
            shot = image.rotate(rng.uniform(-3, 3), Image.Resampling.BILINEAR).resize(image.size, box=tuple(box))
            shots.append((np.asarray(shot) * rng.uniform(0.9, 1.1)).clip(0, 255).astype(np.uint8))
    return vk.open_dataset(shots, labels=["ab"[at // 5 % 2] for at in range(len(shots))])


def flagged(answers: Iterable[vk.Prediction]) -> float:
    return float(np.mean([bool(each.unfamiliar) for each in answers]))


def kinds(*results: vk.Evaluation | vk.Predictions) -> set[str]:
    return {caution.kind for each in results for caution in each.cautions}


def scores(cases: list[Case]) -> Iterator[list[str]]:
    yield [
        *("Set", "Calibration error", "Without softening", "Cautions"),
        *("Unfamiliar: test split", "JPEG 75", "JPEG 50", "JPEG 30", "Other sets", "Blank frames"),
    ]
    for case in cases:
        (model, scored, answers), test = trained(case), case.split(1)
        plain = replace(model, familiarity=None, seen={}).evaluate(test)
        batches = [answers, *(model.predict(saved_again(some(test, 4 * BATCH), quality)) for quality in (75, 50, 30))]
        batches += [model.predict(case.foreign()), model.predict(blank_frames())]
        yield [
            case.name,
            *(f"{each.calibration_error:.3f}" for each in (scored, plain)),
            ", ".join(sorted(kinds(model.validation, scored))),
            *(f"{flagged(each):.1%}" for each in batches),
        ]


def left_out(cases: list[Case]) -> Iterator[list[str]]:
    yield ["Set", "A class left out is flagged", "False alarms", "By class"]
    for case in cases:
        train, test, found, false_alarms = case.split(0), case.split(1), {}, []
        if len(train.classes) > 2 and not train.multi_label and case.name != REPEATS_SCENES:
            for label in train.classes[:: -(-len(train.classes) // MOST_LEFT_OUT)]:
                model = case.fit(where(train, label, present=False))
                found[label] = flagged(model.predict(where(test, label)))
                false_alarms.append(flagged(model.predict(some(where(test, label, present=False), 4 * BATCH))))
            by_class = ", ".join(f"{label} {share:.0%}" for label, share in found.items())
            yield [case.name, f"{np.mean([*found.values()]):.0%}", f"{np.mean(false_alarms):.1%}", by_class]


def trials(case: Case) -> Iterator[tuple[str, set[str], dict[str, bool]]]:
    """What was tried, the cautions that it got, and for each kind that it tests whether that one is due."""
    (model, scored, answers), train, test = trained(case), case.split(0), case.split(1)
    repeats, sound = case.name == REPEATS_SCENES, dict.fromkeys(get_args(Kind), False)
    faults = {"repeated-scenes": repeats, "shift": repeats, "overlap": case.name in HAVE_COPIES}
    yield "whole", kinds(model.validation, scored), sound | faults

    order = np.random.default_rng(0).permutation(len(answers))
    for rows in order[: len(order) // BATCH * BATCH].reshape(-1, BATCH):
        yield "a batch", kinds(model.gathered(answers[at] for at in rows)), {"shift": repeats}
    for number, label in enumerate(test.classes):
        rows = np.flatnonzero(test.labels == number)
        yield f"only {label}", kinds(model.gathered(answers[at] for at in rows)), {} if repeats else {"shift": False}
    for quality in () if repeats else (75, 50, 30):
        yield f"JPEG {quality}", kinds(model.predict(saved_again(some(test, BATCH), quality))), {"shift": False}
    for batch in case.foreign():
        yield f"pictures of {batch.origin}", kinds(model.predict(batch)), {"shift": True}
    leaky = some(test, BATCH) + saved_again(some(train, 5), 70)
    yield "five training pictures, saved again", kinds(model.evaluate(leaky)), {"overlap": True}

    small = of_each_class(train, [40] * 4)
    labels = np.random.default_rng(0).permutation([each.label for each in small.samples]).tolist()
    shuffled = vk.ImageDataset(replace(each, label=label) for each, label in zip(small.samples, labels, strict=True))
    for name, data, due in (
        ("40 a class", small, {"too-few": False, "rare-class": False, "not-learning": False}),
        ("2 a class", of_each_class(train, [2] * 4), {"too-few": True, "not-learning": False}),
        ("a class of 4", of_each_class(train, [4, 40, 40, 40]), {"rare-class": True}),
        ("shuffled labels", shuffled, {"not-learning": True}),
    ):
        yield name, kinds(case.fit(data).validation), due
    shaky = case.fit(shaky_shots(train)).validation
    yield f"shaky shots, {shaky.accuracy:.0%} printed", kinds(shaky), {"not-learning": True}


def cautions(cases: list[Case]) -> Iterator[list[str]]:
    yield ["Caution", "Given where due", "False alarms", "The mistakes"]
    done = [(each.name, *trial) for each in cases if not each.split(0).multi_label for trial in trials(each)]
    for kind in get_args(Kind):
        results = [(f"{name}: {what}", kind in got, due[kind]) for name, what, got, due in done if kind in due]
        given = ([got for _, got, due in results if due == wanted] for wanted in (True, False))
        mistakes = "; ".join(what for what, got, due in results if got != due)
        yield [f"`{kind}`", *(f"{sum(each)} of {len(each)}" for each in given), mistakes]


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


def recipes(cases: list[Case]) -> Iterator[list[str]]:
    yield ["Recipe", "Accuracy", "Calibration error", "Own pictures flagged", "Pets flagged", "Export agrees"]
    trash, pets = (replace(cases[0], name=name) for name in ("trash", "pets"))
    for name, settings in RECIPES.items():
        model = vk.Trainer(quiet=True, **settings).fit(trash.split(0))
        scored = model.evaluate(test := trash.split(1))
        shares = (f"{flagged(model.predict(each)):.1%}" for each in (test, pets.split(1)))
        agrees = "" if "balance" in settings else " and ".join(agreement(model, test))
        yield [name, f"{scored.accuracy:.1%}", f"{scored.calibration_error:.3f}", *shares, agrees]


PARTS = {"scores": scores, "left-out": left_out, "cautions": cautions, "recipes": recipes}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--quality", choices=["fast", "balanced", "best"], default="balanced")
    parser.add_argument("--sets", nargs="+", choices=list(SETS), default=list(SETS))
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=["scores", "left-out", "cautions"])
    options = parser.parse_args()
    for part in options.parts:
        rows = PARTS[part]([Case(name, options.data, options.quality) for name in options.sets])
        header = next(rows)
        print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)
