"""Every setting and option has its own effect and no other, or is refused."""

import json
import shutil
from dataclasses import fields, replace

import drawn
import numpy as np
import pytest
import torch
from click.testing import CliRunner

import visionkit as vk
from visionkit import transforms as T
from visionkit.cli.train import command
from visionkit.core.backbone import Backbone
from visionkit.core.task.single_label import SingleLabel
from visionkit.training.recipes.finetune.loop import Loop
from visionkit.training.settings import differences

DATA = drawn.dataset(counts={"cat": 14, "dog": 6}, size=(16, 16))
BASE = vk.Trainer(weights=None, epochs=2, batch_size=8, weight_decay=0.1)
DEFAULTS = {"optimizer": "adamw", "schedule": "cosine", "loss": "cross_entropy", "weight_decay": 0.05, "device": "auto"}


class Printer(vk.Callback):
    def on_step(self, step):
        torch.rand(1)

    def on_epoch(self, epoch):
        print(epoch)


def observe(trainer, capsys, data=DATA):
    """What a run does, aspect by aspect."""
    seen, losses, run = {"smoothing": 0}, SingleLabel.training_losses, Loop.run

    def noting_loss(self, logits, labels, smoothing=0.0):
        seen["smoothing"] = max(smoothing, seen["smoothing"])
        return losses(self, logits, labels, smoothing)

    def noting_optimizer(self, *arguments, **options):
        optimizer = self._optimization.optimizer
        seen.update(optimizer=type(optimizer), decay=optimizer.defaults["weight_decay"])
        return run(self, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SingleLabel, "training_losses", noting_loss)
        patch.setattr(Loop, "run", noting_optimizer)
        model = trainer.fit(data)
    said, preset = capsys.readouterr(), model.card.preset
    return seen | {
        "weights": hash(b"".join(array.tobytes() for _, array in sorted(model.weights.items()))),
        "network": model.card.architecture,
        "size": preset.size,
        "augmentation": preset.augments,
        "steps": model.history.epochs[-1].step if model.history.epochs else 0,
        "rate": model.history.epochs[-1].learning_rate if model.history.epochs else 0,
        "held out": sorted(model.validation.names),
        "thresholds": model.card.thresholds,
        "messages": bool(said.err),
        "calls": bool(said.out),
        "files": sorted(path.name for path in trainer.out.glob("checkpoints/*")) if trainer.out else [],
    }


LONGER = {"weights", "steps", "rate"}
SGD, CONSTANT = {"optimizer": "sgd"}, {"schedule": "constant"}
# For each setting: a value, what else both runs are given, and the aspects that it changes or the words that refuse it.
SETTINGS = {
    "model": ("convnet3", {"preset": "squash:16+none", "learning_rate": 0.01}, {"weights", "network"}),
    "backbone": ("resnet18", {}, "stays frozen"),
    "weights": ("no-such-file", {"model": "test_resnet"}, "no-such-file"),
    "freeze": (0.5, {"model": "test_resnet", "preset": "squash:32"}, {"weights"}),
    "preset": ("squash:8", {}, {"weights", "size"}),
    "quality": ("fast", {"epochs": None, "batch_size": 64, "model": "lenet5", "preset": "squash:16"}, LONGER),
    "time_limit": (1e-6, {}, LONGER),
    "epochs": (3, {}, LONGER),
    "steps": (3, {"epochs": None, "model": "lenet5", "preset": "squash:16", "batch_size": 64}, LONGER),
    "batch_size": (4, {}, LONGER),
    "optimizer": ("adam", {"learning_rate": 0.01}, {"weights", "optimizer"}),
    "learning_rate": (0.02, {}, {"weights", "rate"}),
    "momentum": (0.5, SGD, {"weights"}),
    "weight_decay": (0.5, {}, {"weights", "decay"}),
    "loss": ("squared_error", {}, {"weights", "smoothing"}),
    "schedule": ("constant", {}, {"weights", "rate"}),
    "early_stopping": (
        vk.EarlyStopping(monitor="val_accuracy", patience=1),
        {"epochs": 7, **CONSTANT},
        {"weights", "steps"},
    ),
    "plain": (True, {}, {"weights", "smoothing", "augmentation"}),
    "balance": ("weights", {}, {"weights"}),
    "recall": ({"dog": 0.9}, {"validation": 8}, {"thresholds"}),
    "validation": (5, {}, {"weights", "held out"}),
    "callbacks": ([Printer()], {"model": "convnet3", "preset": "squash:16"}, {"calls"}),
    "seed": (1, {}, {"weights", "held out"}),
    "device": ("banana", {}, "banana"),
    "out": ("run", {}, {"files"}),
    "keep_checkpoints": (1, {"out": "run", "overwrite": True}, {"files"}),
    "resume": (True, {}, "need a folder"),
    "overwrite": (True, {}, "need a folder"),
    "quiet": (True, {}, {"messages"}),
}


@pytest.mark.parametrize("name", [field.name for field in fields(vk.Trainer)])
def test_each_setting_has_its_own_effect_and_no_other(name, tmp_path, capsys):
    value, shared, expected = SETTINGS[name]
    base = replace(BASE, **{key: tmp_path / each if key == "out" else each for key, each in shared.items()})
    change = {name: tmp_path / value if name == "out" else value}
    if isinstance(expected, str):
        with pytest.raises(vk.VisionkitError, match=expected):
            replace(base, **change).fit(DATA)
        return
    before, after = observe(base, capsys), observe(replace(base, **change), capsys)
    assert {aspect for aspect in before if before[aspect] != after[aspect]} == expected


def test_only_the_settings_of_the_loop_leave_the_automatic_recipe():
    needs = {"momentum": SGD} | {name: {"out": "run"} for name in ("keep_checkpoints", "resume", "overwrite")}
    kept = {name for name, row in SETTINGS.items() if name != "device"}
    kept = {name for name in kept if vk.Trainer(**{name: SETTINGS[name][0]}, **needs.get(name, {})).automatic}
    assert kept == {
        *(
            "backbone",
            "weights",
            "preset",
            "quality",
            "time_limit",
            "balance",
            "recall",
            "validation",
            "callbacks",
            "seed",
        ),
        *("out", "keep_checkpoints", "resume", "overwrite", "quiet"),
    }
    for name in SETTINGS.keys() - kept - {"device"}:
        with pytest.raises(vk.VisionkitError, match="stays frozen"):
            vk.Trainer(backbone="resnet18", **{name: SETTINGS[name][0]}, **needs.get(name, {}))


def test_spelling_out_defaults_changes_nothing_in_the_loop(weights, capsys):
    tuned = vk.Trainer(model="mobilenetv3_large_100", weights=weights, epochs=1, preset="squash:32")
    assert observe(tuned, capsys) == observe(replace(tuned, freeze=0.7, **DEFAULTS), capsys)
    sgd = replace(BASE, optimizer="sgd", weight_decay=None)
    assert observe(sgd, capsys) == observe(replace(sgd, momentum=0.9, weight_decay=0), capsys)


def test_defaults_and_observers_change_nothing_in_the_automatic_recipe(frozen_model, photos, weights, tmp_path):
    watched = {"callbacks": [Printer()], "out": tmp_path, "keep_checkpoints": 2}
    model = vk.Trainer(weights=weights, quality="fast", **DEFAULTS, **watched).fit(photos)
    assert drawn.same_weights(model, frozen_model)
    assert drawn.same_weights(model, vk.load(tmp_path / "checkpoints/head-1"))


def test_a_backbone_is_described_by_its_name():
    record = Backbone(name="mine", build=torch.nn.Flatten, preset=T.squash(8), description="Pixels.")
    described = [vk.Trainer(backbone=each).described()["backbone"] for each in (record, ["mine"], ["mine", "other"])]
    assert described == ["'mine'", "'mine'", "'mine + other'"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: vk.Trainer(backbone="resnet18", weights=None), "this weights"),
        (lambda: vk.Trainer(backbone="resnet18", preset="mirror"), "this preset"),
        (lambda: vk.Trainer(backbone="resnet18").fit(DATA.with_transform(T.mirror())), "this preset"),
        (lambda: vk.Trainer(backbone="resnet18").fit(DATA.with_transform(np.asarray)), "own transform"),
        (lambda: vk.Trainer(backbone=[]), "empty"),
        (lambda: vk.Trainer(schedule=vk.EarlyStopping()), "schedule can be"),
        (lambda: vk.Trainer(balance=True), "balance can be"),
        (lambda: vk.Trainer(quality="best", epochs=3), "would have no effect"),
        (lambda: vk.Trainer(quality="fast", steps=3), "would have no effect"),
        (lambda: vk.Trainer(recall={"dog": 95}), "shares up to 1"),
        (lambda: vk.Trainer(recall={"dog": 0.9}, validation=0), "held-out"),
        (lambda: vk.Trainer(recall={"eel": 0.9}).fit(DATA), "no class 'eel'"),
        (lambda: vk.Trainer(freeze=2), "from 0 to 1"),
        (lambda: vk.Trainer(validation=2.5), "whole number"),
        (lambda: vk.Trainer(callbacks=iter([Printer()])), "is a list"),
        (lambda: replace(BASE, validation=4).fit(*DATA.split(4)), "Leave validation="),
        (lambda: BASE.fit(DATA, drawn.dataset(seed=1).with_transform(T.crop(8))), "would be ignored"),
        (lambda: replace(BASE, model=BASE.fit(DATA)).fit(DATA), "Leave weights="),
        (lambda: replace(BASE, out="run").cross_validate(DATA), "keeps no model"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(make, message):
    with pytest.raises(vk.VisionkitError, match=message):
        make()


def test_training_on_obeys_a_background_that_was_given(photos):
    trainer = vk.Trainer(model="lenet5", preset="squash:16", steps=1)
    earlier = trainer.fit(vk.open_dataset(photos, background="black"))
    for options, background in (({}, (0, 0, 0)), ({"background": "white"}, (255, 255, 255))):
        model = replace(trainer, model=earlier).fit(vk.open_dataset(photos, **options))
        assert model.card.decoding.background == background


def same(name, text, value=None):
    return text, {name: text if value is None else value}


def of_both(name, text, value=None):
    return text, {f"{data}.{name}": text if value is None else value for data in "ab"}


# For each option: its text, and all that then differs in the Trainer and in how DATA (a) and --val (b) are opened.
OPTIONS = {
    **{name: same(name, text) for name, text in {"out": "other", "model": "lenet5", "weights": "none"}.items()},
    **{name: same(name, text) for name, text in {"preset": "grey", "device": "cpu", "quality": "best"}.items()},
    **{name: same(name, text) for name, text in {**SGD, **CONSTANT, "balance": "weights"}.items()},
    **{name: same(name, "3", 3) for name in ("seed", "epochs", "steps", "batch_size", "learning_rate")},
    **{name: (None, {name: True}) for name in ("resume", "overwrite", "quiet", "plain")},
    "time_limit": same("time_limit", "900", pytest.approx(900, abs=60)),
    "freeze": same("freeze", "0.5", 0.5),
    "backbone": same("backbone", "resnet18", ["resnet18"]),
    "patience": ("3", {"early_stopping": vk.EarlyStopping(patience=3)}),
    "recall": same("recall", "a=b=0.9", {"a=b": 0.9}),
    "val": ("c", {"val": "c"}),
    "val_images": ("x", {"b.images": "x"}),
    "val_decisions": ("x", {"b.decisions": "x"}),
    **{name: ("x", {f"a.{name}": "x"}) for name in ("images", "group", "decisions")},
    **{name: of_both(name, "x") for name in ("format", "encoding", "picture_column", "label_column", "sheet")},
    **{name: of_both(name, "x") for name in ("pattern", "background", "tag_separator")},
    **{name: of_both(name, "3", 3) for name in ("characters", "white_level")},
    "classes": of_both("classes", "x,y", ["x", "y"]),
    "names": of_both("names", "0=x", {"0": "x"}),
    "no_decisions": (None, {"a.decisions": False, "b.decisions": False}),
}


@pytest.mark.parametrize("option", [each for each in command.params if each.name != "data"], ids=lambda each: each.name)
def test_each_option_of_train_reaches_its_own_setting_and_no_other(option, monkeypatch):
    calls = []

    def fit(trainer, train, val):
        opened = {
            f"{data}.{name}": value for data, each in (("a", train), ("b", val)) for name, value in each[1].items()
        }
        calls.append(vars(trainer) | opened | {"val": val[0]})
        raise SystemExit

    monkeypatch.setattr(vk.Trainer, "fit", fit)
    monkeypatch.setattr(vk, "open_dataset", lambda source, **options: (str(source), options))
    monkeypatch.setattr("visionkit.cli.train._are_for_both", lambda *arguments: False)
    text, expected = OPTIONS[option.name]
    for extra in ([], [option.opts[0], *filter(None, [text])]):
        CliRunner().invoke(command, ["a", "--val", "b", "--out", "run", *extra], catch_exceptions=False)
    assert {name: value for name, value in calls[1].items() if value != calls[0].get(name)} == expected


@pytest.fixture
def opened(monkeypatch):
    def run(*arguments):
        datasets = []

        def fit(trainer, *given):
            datasets.extend(given)
            raise SystemExit

        monkeypatch.setattr(vk.Trainer, "fit", fit)
        CliRunner().invoke(command, [*map(str, arguments), "--out", "run"], catch_exceptions=False)
        return datasets

    return run


def listed(folder, file):
    file.write_text("".join(f"{each.name},{each.label}\n" for each in vk.open_dataset(folder).samples))
    return file


def dropping(file, *names):
    file.write_text(json.dumps({"format": 1, "decisions": [{"name": name, "action": "drop"} for name in names]}))
    return file


def test_decisions_and_images_reach_only_the_pictures_meant(opened, tmp_path):
    a, b = (drawn.class_folders(tmp_path / name, counts={"cat": 2, "dog": 2}, seed=ord(name)) for name in "ab")
    decisions = dropping(tmp_path / "d.json", "cat/0.jpg")
    assert list(map(len, opened(a, "--val", b, "--decisions", decisions))) == [3, 4]
    assert list(map(len, opened(a, "--val", b, "--val-decisions", decisions))) == [4, 3]
    of_both = dropping(tmp_path / "both.json", "a/cat/0.jpg", "b/cat/0.jpg", "b/cat/1.jpg")
    assert list(map(len, opened(a, "--val", b, "--decisions", of_both))) == [3, 2]
    for val in (b, listed(b, shutil.copytree(b, tmp_path / "c") / "labels.csv")):
        held_out = opened(listed(a, tmp_path / "a.csv"), "--images", a, "--val", val)[1]
        assert not any(each.path.is_relative_to(a) for each in held_out.samples)


def test_an_option_need_suit_only_one_of_the_two_sets(opened, tmp_path):
    a, b = (drawn.class_folders(tmp_path / name, counts={"cat": 1, "dog": 1}, seed=ord(name)) for name in "ab")
    (tmp_path / "v.csv").write_text("image,label,x\nb/cat/0.jpg,cat,dog\nb/dog/1.jpg,dog,cat\n")
    for first, second, at in ((a, tmp_path / "v.csv", 1), (tmp_path / "v.csv", a, 0)):
        table = opened(first, "--val", second, "--label-column", "x")[at]
        assert [each.label for each in table.samples] == ["dog", "cat"]
    with pytest.raises(vk.VisionkitError, match=r"label.column"):
        opened(a, "--val", b, "--label-column", "x")


def test_a_run_that_gave_a_quality_beside_its_epochs_can_resume():
    assert not differences(BASE.described() | {"quality": "'fast'"}, BASE)


def test_label_files_side_by_side_share_their_pictures_and_decisions(opened, tmp_path):
    images = drawn.class_folders(tmp_path / "far/away/images", counts={"cat": 2, "dog": 2})
    (tmp_path / "one.csv").write_text("cat/0.jpg,cat\ndog/2.jpg,dog\n")
    (tmp_path / "two.csv").write_text("cat/1.jpg,cat\ndog/3.jpg,dog\n")
    decisions = dropping(tmp_path / "d.json", "cat/0.jpg", "dog/3.jpg")
    both = opened(tmp_path / "one.csv", "--val", tmp_path / "two.csv", "--images", images, "--decisions", decisions)
    assert [[each.name for each in data.samples] for data in both] == [["dog/2.jpg"], ["cat/1.jpg"]]
