import io
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import drawn
import numpy as np
import pytest
from PIL import Image, ImageDraw

import visionkit as vk
from visionkit.classifier.seen import record_seen, seen_caveat
from visionkit.data.reading import read_pictures
from visionkit.training.context import FitContext, FitResult

SMALL = vk.Trainer(model="lenet5", preset="squash:16", steps=1)
STORED = Path(__file__).parents[1] / "classifier/stored/format-1"


def with_splits(*names):
    data = drawn.dataset(counts={"cat": 6 * len(names), "dog": 6 * len(names)})
    return vk.ImageDataset(replace(each, split=names[at % len(names)]) for at, each in enumerate(data.samples))


def saved_again(image, scale=1.0):
    file = io.BytesIO()
    image.resize((round(image.width * scale), round(image.height * scale))).save(file, "JPEG", quality=80)
    return file.getvalue()


def as_data(pictures):
    return vk.open_dataset(pictures, labels=["cat"] * len(pictures))


@pytest.fixture
def fitted(monkeypatch):
    """The names of the pictures of each fit."""
    names, scored = [], FitContext.scored

    def noting(self, model, pictures, *rest):
        names.append({each.name for each in pictures.dataset.samples})
        return scored(self, model, pictures, *rest)

    monkeypatch.setattr(FitContext, "scored", noting)
    return names


@pytest.mark.parametrize("splits", [("val", "test"), ("test",)])
@pytest.mark.parametrize("method", ["fit", "cross_validate"])
def test_without_a_train_split_nothing_is_fitted(splits, method):
    with pytest.raises(vk.VisionkitError, match="never trained on"):
        getattr(SMALL, method)(with_splits(*splits))


@pytest.mark.parametrize("first", ["train", None])
def test_val_and_test_pictures_are_never_fitted(first, fitted):
    data = with_splits(first, "val", "test")
    SMALL.fit(data)
    SMALL.fit(data, data.splits["val"])
    assert SMALL.cross_validate(data, folds=2).count == 12
    assert set().union(*fitted) == {each.name for each in data.samples if each.split == first}


def test_a_validation_set_taken_from_the_training_set_is_left_out_of_it(photos, fitted):
    val = vk.open_dataset(photos).split(8)[1]
    assert SMALL.fit(photos, val).validation.count == 8
    assert len(fitted[0] - {each.name for each in val.samples}) == len(fitted[0]) == 32
    with pytest.raises(vk.VisionkitError, match="none is left"):
        SMALL.fit(photos, photos)


def test_a_test_picture_that_copies_a_training_picture_is_reported(photos, tmp_path):
    shutil.copytree(photos, tmp_path / "train")
    drawn.class_folders(tmp_path / "test", counts={"cat": 2, "dog": 2}, seed=5)
    (tmp_path / "test/cat/copy.jpg").write_bytes(saved_again(Image.open(photos / "cat/0.jpg"), 0.8))
    assert (
        replace(SMALL, validation=0).fit(tmp_path).evaluate(tmp_path).caveat.startswith("1 of these pictures were tr")
    )


def test_what_an_ancestor_fitted_never_validates_and_is_remembered(photos, tmp_path, fitted):
    first = replace(SMALL, out=tmp_path / "first").fit(photos)
    for start in ({"model": first}, {"weights": tmp_path / "first/checkpoints/last"}):
        assert set(vk.Trainer(steps=1, seed=1, **start).fit(photos).validation.names) == set(first.validation.names)
    child = vk.Trainer(model=first, steps=1).fit(drawn.dataset(seed=3))
    grandchild = vk.Trainer(weights=child.save(tmp_path / "child"), steps=1, seed=2).fit(photos)
    assert not set(grandchild.validation.names) & fitted[0]
    assert child.evaluate(photos).caveat.startswith("32 of these pictures were trained on, and 8")
    on = vk.Trainer(model=child, steps=1)
    assert on.fit(drawn.dataset(seed=4), photos).validation.count == 8
    assert set(on.cross_validate(photos, folds=2).names) == set(first.validation.names)
    with pytest.raises(vk.VisionkitError, match="all but 8"):
        replace(on, validation=0.5).fit(photos)


def test_a_few_new_pictures_are_learnt_from_when_training_on(fitted):
    old, new = drawn.dataset(), drawn.dataset(counts={"cat": 5, "dog": 5}, seed=1)
    both = [*old.samples, *new.samples]
    data = vk.open_dataset([each.picture for each in both], labels=[each.label for each in both])
    on = vk.Trainer(model=replace(SMALL, validation=0).fit(old), steps=1)
    assert on.fit(data).validation.count == 2
    assert on.fit(old).validation is None


@pytest.mark.parametrize(("size", "scale"), [((96, 72), 1), ((96, 72), 0.5), ((96, 72), 2), ((20, 32), 0.8)])
def test_pictures_are_recognised_after_saving_and_resizing_and_others_are_not(size, scale):
    data, others = (drawn.dataset(size=size, seed=seed) for seed in (0, 1))
    pictures = read_pictures(data)
    seen = record_seen(pictures, pictures.subset([]))
    copies = as_data([saved_again(each.picture, scale) for each in data.samples])
    assert int(seen_caveat(seen, copies).split()[0]) >= 38
    assert not seen_caveat(seen, others)
    assert sum(array.nbytes for array in seen.values()) <= 48 * len(data)


def test_new_pictures_of_a_fixed_camera_are_not_taken_for_old_ones():
    rng = np.random.default_rng(0)
    scene, frames = drawn.ground(rng, (96, 96)), []
    for x, y in rng.uniform(0, 80, (160, 2)):
        frames.append(scene.copy())
        ImageDraw.Draw(frames[-1]).ellipse((x, y, x + 14, y + 14), tuple(rng.integers(0, 255, 3).tolist()))
    pictures = read_pictures(as_data(frames[:100]))
    assert int((seen_caveat(record_seen(pictures, pictures.subset([])), as_data(frames[100:])) or "0").split()[0]) <= 1


def test_a_record_without_hashes_knows_the_same_files_and_is_passed_on():
    pictures = read_pictures(drawn.dataset())
    old = {role: marks for role, marks in record_seen(pictures, pictures.subset([])).items() if "hashes" not in role}
    assert old.keys() == vk.load(STORED).seen.keys()
    new = read_pictures(drawn.dataset(seed=1))
    for seen in (old, record_seen(new, new.subset([]), old)):
        assert seen_caveat(seen, pictures.dataset).startswith("40 of these pictures were trained on")


def test_the_lower_loss_on_the_pictures_that_both_held_out_wins(frozen_model):
    def result(**right):
        probabilities = np.array([[each, 1 - each] for each in right.values()])
        scored = vk.Evaluation(
            classes=["cat", "dog"], truth=np.zeros(len(right), int), probabilities=probabilities, names=list(right)
        )
        return FitResult(replace(frozen_model, validation=scored), SimpleNamespace(digests=list(right)))

    sure, unsure = result(a=0.9, b=0.8, only_here=0.001), result(b=0.6, a=0.7)
    assert (sure.beats(unsure), unsure.beats(sure), sure.beats(sure)) == (True, False, False)
