"""Adding pictures and classes to a frozen model, without its old pictures."""

from pathlib import Path

import drawn
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from training.test_choosing import pictures, policy  # noqa: F401

import visionkit as vk
from visionkit.cli import main
from visionkit.heads import kernel

FAST = vk.Trainer(quality="fast")
STORED = Path(__file__).parents[1] / "classifier" / "stored"
PATTERNS = dict(zip("abc", np.random.default_rng(0).normal(size=(3, 4, 4, 1)), strict=True))


def patterned(labels, seed=0, clarity=0.7):
    """Each letter of a label adds its pattern to noise."""
    rng = np.random.default_rng(seed)
    cells = [rng.normal(size=(4, 4, 3)) + clarity * sum(PATTERNS[letter] for letter in each) for each in labels]
    images = [Image.fromarray((128 + 25 * each).clip(0, 255).astype("u1")).resize((16, 16), 0) for each in cells]
    return vk.open_dataset(images, labels=list(labels))


def both(one, other):
    samples = [*one.samples, *other.samples]
    return vk.open_dataset([each.picture for each in samples], labels=[each.label for each in samples])


def logits(model, data):
    return model.runtime(np.stack([model.preparer(each.source) for each in data.samples]))["logits"]


@pytest.mark.parametrize("labels", ["ab" * 60, "c" * 60, "abc" * 40], ids=["pictures", "class", "both"])
def test_adding_is_as_good_as_training_anew_and_scores_old_and_new_pictures(labels, tmp_path):
    test, losses = patterned(sorted({"a", "b", *labels}) * 100, seed=9, clarity=1.1), []
    for seed in (0, 2, 4):  # On so few features, one draw can differ by over a point either way.
        old, new = patterned("ab" * 40, seed=seed, clarity=1.1), patterned(labels, seed=seed + 1, clarity=1.1)
        model = vk.Trainer(model=vk.load(FAST.fit(old).save(tmp_path / str(seed)))).fit(new)
        accuracy = model.evaluate(test).accuracy
        losses.append(FAST.fit(both(old, new)).evaluate(test).accuracy - accuracy)
    assert np.mean(losses) <= 0.01
    assert model.validation.count == len(model.seen["fitted"]) == len(old) + len(new)
    assert model.validation.accuracy == pytest.approx(accuracy, abs=0.05)
    assert f"solved on {len(old) + len(new)} pictures" in model.card.recipe
    assert np.mean([each.unfamiliar for each in model.predict(test)]) < 0.1


def test_adding_in_steps_is_adding_at_once():
    first, one, two = FAST.fit(patterned("ab" * 30)), patterned("c" * 3, seed=1), patterned("abc" * 20, seed=2)
    in_steps = vk.Trainer(model=vk.Trainer(model=first).fit(one)).fit(two)
    assert np.allclose(logits(in_steps, two), logits(vk.Trainer(model=first).fit(both(one, two)), two), atol=0.01)


def test_one_picture_makes_a_class_that_comes_last(capsys):
    model = vk.Trainer(model=FAST.fit(patterned("bc" * 30, clarity=2))).fit(patterned("a", seed=1, clarity=2))
    assert model.classes == ["b", "c", "a"]
    assert model.evaluate(patterned("abc" * 30, seed=2, clarity=2)).accuracy > 0.95
    assert "Untested, for lack of held-out pictures: a" in capsys.readouterr().err


def test_a_picture_that_is_given_again_replaces_its_old_self_and_does_not_flatter_the_score():
    old = patterned("ab" * 40, clarity=0)
    again = vk.Trainer(model=(first := FAST.fit(old))).fit(old)
    assert again.validation.count == 80
    assert again.validation.accuracy == pytest.approx(first.validation.accuracy, abs=0.03)
    renamed = vk.open_dataset([each.picture for each in old.samples[:20:2]], labels=["c"] * 10)
    scores = vk.Trainer(model=again).fit(renamed).validation.per_class
    assert {name: score.support for name, score in scores.items()} == {"a": 30, "b": 40, "c": 10}


@pytest.mark.parametrize("large", [False, True])
def test_both_heads_of_a_cascade_learn_a_new_class(large, policy, monkeypatch, tmp_path):  # noqa: F811
    if large:
        monkeypatch.setattr(kernel, "MOST_SOLVED_EXACTLY", 150)
        monkeypatch.setattr(kernel, "_LANDMARKS", 100)
        policy(most_strong=150)

    def third(count, seed):
        """To the cheap backbone, these lie between the other two classes."""
        samples = pictures(2 * count, red=0, green=24, seed=seed).samples[::2]
        return vk.open_dataset([each.picture for each in samples], labels=["2"] * count)

    first = vk.Trainer().fit(pictures(500, red=4, green=6))
    assert "unsure, strong" in first.card.recipe
    model = vk.Trainer(model=vk.load(first.save(tmp_path / "first"))).fit(third(100, seed=2))
    model = vk.Trainer(model=model).fit(pictures(20, red=4, green=6, seed=4))
    test = both(pictures(200, red=4, green=6, seed=1), third(100, seed=3))
    anew = vk.Trainer().fit(both(pictures(500, red=4, green=6), third(100, seed=2))).evaluate(test).accuracy
    assert model.evaluate(test).accuracy >= anew - 0.02
    model.export(tmp_path / "model.onnx", check_on=test)


def test_a_large_set_keeps_what_it_learned_from_pictures_that_are_not_landmarks(monkeypatch):
    monkeypatch.setattr(kernel, "MOST_SOLVED_EXACTLY", 100)
    monkeypatch.setattr(kernel, "_LANDMARKS", 40)
    first, test = FAST.fit(patterned("ab" * 300, clarity=0.4)), patterned("ab" * 200, seed=2, clarity=0.4)
    model = vk.Trainer(model=first).fit(patterned("a", seed=1, clarity=0.4))
    assert (logits(model, test).argmax(axis=1) == logits(first, test).argmax(axis=1)).mean() > 0.96


def test_tags_are_added_with_thresholds_for_all(capsys):
    first = FAST.fit(patterned([["a"], ["b"], ["a", "b"], []] * 30, clarity=1.2))
    model = vk.Trainer(model=first).fit(patterned([["c"], ["a", "c"], ["b", "c"]] * 20, seed=1, clarity=1.2))
    assert list(model.card.thresholds) == ["a", "b", "c"]
    assert model.evaluate(patterned([["a"], ["b", "c"], ["c"], []] * 30, seed=2, clarity=1.2)).macro_f1 > 0.9
    assert "count as lacking the new tags" in capsys.readouterr().err


def test_a_validation_set_and_a_wanted_recall_are_obeyed_and_a_lost_threshold_is_named(capsys):
    first = FAST.fit(patterned("ab" * 30)).with_threshold("a", probability=0.2)
    model = vk.Trainer(model=first, recall={"c": 0.9}).fit(patterned("c" * 30, seed=1), patterned("abc" * 20, seed=2))
    assert (model.validation.count, list(model.card.thresholds)) == (60, ["c"])
    assert model.validation.per_class["c"].recall >= 0.9
    assert "threshold for a is not kept" in capsys.readouterr().err
    assert vk.Trainer(model=first, validation=10).fit(patterned("ab" * 20, seed=1)).validation.count == 10
    assert vk.Trainer(model=first).cross_validate(patterned("bc" * 20, seed=1), folds=2).classes == ["a", "b", "c"]


@pytest.mark.parametrize(
    "setting", [{"epochs": 2}, {"preset": "squash:64"}, {"preset": "mirror"}, {"quality": "best"}, {"time_limit": 9}]
)
def test_a_setting_that_cannot_be_obeyed_is_refused(setting):
    with pytest.raises(vk.VisionkitError, match=f"doesn't go with this {next(iter(setting))}"):
        vk.Trainer(model=FAST.fit(patterned("ab" * 3)), **setting).fit(patterned("c"))


def test_tags_cannot_be_added_to_a_model_of_classes():
    with pytest.raises(vk.VisionkitError, match="several tags"):
        vk.Trainer(model=FAST.fit(patterned("ab" * 3))).fit(patterned([["a", "b"], ["a"]]))


def test_the_command_adds_a_folder_of_one_class_and_reports_though_old_pictures_are_gone(tmp_path):
    FAST.fit(patterned("ab" * 30, clarity=0.3)).save(tmp_path / "first")
    drawn.class_folders(tmp_path / "new", counts={"eel": 6})
    options = ["--weights", str(tmp_path / "first"), "--out", str(tmp_path / "second")]
    result = CliRunner().invoke(main, ["train", str(tmp_path / "new"), *options], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert vk.load(tmp_path / "second").classes == ["a", "b", "eel"]
    assert vk.load(tmp_path / "second").validation.accuracy < 1
    assert "eel" in (tmp_path / "second" / "report.html").read_text("utf-8")


def test_a_model_of_format_1_is_added_to_and_only_new_pictures_are_scored():
    first = vk.load(STORED / "format-1-kernel")
    model = vk.Trainer(model=first).fit(drawn.dataset(counts={"eel": 20}, seed=5))
    assert model.evaluate(drawn.dataset(counts={"cat": 10, "dog": 10, "eel": 10}, seed=6)).accuracy >= 0.9
    assert model.validation.count == 20
    assert vk.Trainer(model=model).fit(drawn.dataset(counts={"cat": 2}, seed=7)).validation.count == 22
