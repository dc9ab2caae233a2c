import shutil

import drawn
import numpy as np
import pytest
from PIL import Image, ImageDraw

import visionkit as vk
from visionkit.heads import kernel as head
from visionkit.runtime.onnx_runtime import OnnxRuntime

pytestmark = pytest.mark.usefixtures("hub")
FAST = vk.Trainer(quality="fast")


def one_end(label, rng):
    image = drawn.ground(rng, (80, 20))
    ImageDraw.Draw(image).rectangle((72, 2, 78, 18), label)
    return image


def placed(label, rng):
    return drawn.blob("cat", rng, at=(0.25 if label == "left" else 0.75, 0.5))


def dimmed(label, rng):
    return drawn.ground(rng, (16, 16)).point(lambda value: value * (0.8 if label == "dim" else 1))


@pytest.mark.parametrize(
    ("draw", "classes"),
    [(drawn.blob, "cat dog"), (drawn.arrow, "left right"), (one_end, "black white"), (placed, "left right")],
)
def test_the_default_never_loses_what_tells_the_classes_apart(draw, classes):
    counts = dict.fromkeys(classes.split(), 20)
    assert FAST.fit(drawn.dataset(draw, counts)).evaluate(drawn.dataset(draw, counts, seed=1)).accuracy >= 0.95


@pytest.mark.parametrize(
    ("draw", "classes", "relit"), [(dimmed, "dim bright", False), (drawn.arrow, "left right", True)]
)
def test_from_scratch_light_varies_only_where_it_is_not_the_label(draw, classes, relit):
    model = vk.Trainer(weights=None, epochs=1).fit(drawn.dataset(draw, dict.fromkeys(classes.split(), 20)))
    assert (bool(model.card.preset.light), model.card.preset.mirror) == (relit, False)


@pytest.mark.parametrize(
    ("draw", "classes", "mirrors"), [(drawn.blob, "cat dog", True), (drawn.arrow, "left right", False)]
)
def test_a_pretrained_network_mirrors_only_where_the_label_stays(draw, classes, mirrors):
    data = drawn.dataset(draw, dict.fromkeys(classes.split(), 30))
    assert vk.Trainer(epochs=1, preset="squash:96").fit(data).card.preset.mirror is mirrors


def test_it_says_what_it_chose_and_the_same_seed_gives_the_same_model(photos, capsys):
    first = FAST.fit(photos)
    assert capsys.readouterr().err.count("\n") == 1
    assert not first.validation.cautions
    assert "mobilenet at 160 px" in first.card.recipe
    assert drawn.same_weights(first, FAST.fit(photos))


def test_tiny_pictures_need_no_download(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert FAST.fit(drawn.dataset(size=(12, 12))).card.architecture == "small-net"
    assert "Can't download" in capsys.readouterr().err


@pytest.mark.parametrize("model", [None, "resnet18"])
def test_weights_that_cannot_be_had_are_an_error_with_the_ways_out(model, photos, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(vk.VisionkitError, match=r"(?s)HF_ENDPOINT.*--weights FOLDER.*--weights none"):
        vk.Trainer(model=model, out=tmp_path / "run").fit(photos)
    assert not (tmp_path / "run").exists()


def test_a_single_picture_trains_and_its_class_is_called_untested(capsys):
    data = drawn.dataset(counts={"cat": 20, "dog": 20, "eel": 1})
    model = FAST.fit(data)
    assert model.predict(data)[-1].label == "eel"
    assert "Untested, for lack of held-out pictures: eel" in capsys.readouterr().err


def test_two_pictures_train_and_promise_nothing(capsys):
    data = drawn.dataset(counts={"cat": 1, "dog": 1})
    model = FAST.fit(data)
    assert [(each.label, each.unfamiliar) for each in model.predict(data)] == [("cat", None), ("dog", None)]
    assert model.validation is None
    assert "can't be flagged" in capsys.readouterr().err


def test_copies_do_not_flatter_the_held_out_score():
    rng = np.random.default_rng(0)
    originals = [drawn.ground(rng, (96, 96)) for _ in range(30)]
    pictures = originals + [each.resize((80, 80)) for each in originals]
    assert FAST.fit(vk.open_dataset(pictures, labels=[0, 1] * 30)).validation.accuracy < 0.8


def test_overlap_with_the_users_own_validation_set_is_reported(capsys):
    train = drawn.dataset()
    pictures = [train.samples[0].picture.resize((64, 50)), drawn.blob("dog", np.random.default_rng(5))]
    model = FAST.fit(train, vk.open_dataset(pictures, labels=["cat", "dog"]))
    assert "Overlap: 1 of" in capsys.readouterr().err
    assert "1 of them have a copy" in model.validation.caveat


def test_given_splits_are_obeyed_and_the_test_side_is_not_read(tmp_path):
    for seed, (side, count) in enumerate({"train": 6, "valid": 3, "test": 2}.items()):
        drawn.class_folders(tmp_path / side, counts={"cat": count, "dog": count}, seed=seed)
    model = FAST.fit(tmp_path)
    assert (len(model.seen["fitted"]), model.validation.count, model.evaluate(tmp_path).count) == (12, 6, 4)
    assert model.evaluate(vk.open_dataset(tmp_path).split(10)[1]).count == 10


def test_only_new_pictures_are_computed_and_an_edited_label_is_seen(photos, tmp_path, monkeypatch):
    folder = shutil.copytree(photos, tmp_path / "photos")
    FAST.fit(folder)
    drawn.class_folders(folder, counts={"eel": 2}, seed=3)
    (folder / "cat").rename(folder / "kitten")
    batches, run = [], OnnxRuntime.__call__
    monkeypatch.setattr(OnnxRuntime, "__call__", lambda self, batch: batches.append(len(batch)) or run(self, batch))
    assert FAST.fit(folder).classes == ["dog", "eel", "kitten"]
    assert batches == [1, 2, 8]  # One picture to learn the shapes, the new ones, and the blank frames.


def test_a_large_set_is_solved_on_landmarks(photos, monkeypatch):
    monkeypatch.setattr(head, "MOST_SOLVED_EXACTLY", 10)
    monkeypatch.setattr(head, "_LANDMARKS", 16)
    model = FAST.fit(photos)
    assert model.validation.count == 8
    assert model.evaluate(drawn.dataset(seed=1)).accuracy >= 0.95


def test_a_limit_that_cannot_be_met_is_said_first(photos, capsys):
    assert "64 px" in vk.Trainer(time_limit=0.001).fit(photos).card.recipe
    assert capsys.readouterr().err.startswith("The time limit can't be met")


def test_balancing_raises_the_rare_class():
    data, blank = drawn.dataset(counts={"cat": 30, "dog": 4}), Image.new("RGB", (72, 56), "grey")
    plain, even = (vk.Trainer(quality="fast", balance=each).fit(data).predict(blank)[0] for each in (None, "weights"))
    assert even.probabilities["dog"] > plain.probabilities["dog"]


def test_the_range_of_a_12_bit_set_travels_with_the_model(tmp_path):
    def deep(label, rng):
        return Image.fromarray(np.asarray(drawn.arrow(label, rng).convert("L")).astype(np.uint16) * 16)

    counts = {"left": 10, "right": 10}
    model = vk.load(FAST.fit(drawn.dataset(deep, counts)).save(tmp_path))
    assert model.card.decoding.white_level == 4095
    assert model.evaluate(drawn.dataset(deep, counts, seed=1)).accuracy >= 0.9


def test_cross_validation_scores_each_picture_once(photos):
    scored = FAST.cross_validate(photos, folds=2)
    assert (scored.count, scored.accuracy) == (40, 1)
