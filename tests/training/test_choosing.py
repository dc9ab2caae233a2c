"""How the automatic recipe chooses. Backbones that see one colour channel each make every outcome known."""

import re
import time
from dataclasses import replace

import drawn
import numpy as np
import pytest
from PIL import Image
from torch import nn

import visionkit as vk
from visionkit import transforms as T
from visionkit.backbones.builtin import DINOV2, MOBILENET
from visionkit.backbones.extractor import Extractor
from visionkit.core.policy import POLICY
from visionkit.heads import kernel
from visionkit.training.recipes import auto, sizes, time_budget
from visionkit.training.recipes.finetune.recipe import FinetuneRecipe


class Channel(nn.Module):
    def __init__(self, channel):
        super().__init__()
        self.channel = channel

    def forward(self, batch):
        return nn.functional.interpolate(batch[:, self.channel, None], (4, 4), mode="bilinear").flatten(1)


def seeing(name, channel):
    return vk.Backbone(name=name, build=lambda: Channel(channel), preset=T.squash(16), stride=1)


@pytest.fixture(autouse=True)
def policy(monkeypatch):
    monkeypatch.setattr(sizes, "MOBILENET", seeing("cheap", 0))
    monkeypatch.setattr(auto, "SIGLIP", seeing("strong", 1))
    monkeypatch.setattr(auto, "DINOV2", seeing("third", 2))

    def change(**values):
        for name, value in values.items():
            monkeypatch.setitem(vars(POLICY), name, value)

    change(size=32, fast_size=16, strong_size=32, least_strong_size=16, enlarged_size=16, tiny_size=8)
    change(fewest_for_a_cascade=50, each_class=5, tune_on_a_cpu=1)
    return change


def pictures(count, red, green, seed=0, size=16, shots=1):
    """The class is written in the red channel and in the green, as clearly as each says."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    cells = rng.normal(size=(count, 4, 4, 3)) + (labels - 0.5)[:, None, None, None] * np.array([red, green, 0]) / 4
    cells, labels = cells.repeat(shots, axis=0), labels.repeat(shots)
    cells += rng.normal(size=cells.shape) * (0.2, 0.2, 3) * (shots > 1)
    images = [
        Image.fromarray((128 + 30 * each).clip(0, 255).astype(np.uint8)).resize((size, size), 0) for each in cells
    ]
    return vk.open_dataset(images, labels=labels)


def test_easy_pictures_never_meet_the_strong_backbone(capsys):
    assert "strong" not in vk.Trainer().fit(pictures(300, red=12, green=12)).card.recipe
    assert "adding" not in capsys.readouterr().err


def test_a_strong_backbone_that_sees_more_is_kept_and_the_weak_one_does_not_dilute_it():
    model = vk.Trainer().fit(pictures(200, red=1, green=5))
    assert model.evaluate(pictures(300, red=1, green=5, seed=1)).accuracy > 0.96


def test_a_strong_backbone_that_sees_nothing_is_dropped(capsys):
    assert "strong" not in vk.Trainer().fit(pictures(200, red=2.5, green=0)).card.recipe
    assert "adding strong" in capsys.readouterr().err


def test_a_cascade_shows_the_strong_backbone_only_hard_pictures_and_answers_as_it_validated(tmp_path, capsys):
    train, val = pictures(500, red=4, green=6), pictures(300, red=4, green=6, seed=1)
    model = vk.Trainer().fit(train, val)
    assert "hardest pictures" in capsys.readouterr().err
    assert "where that is unsure, strong" in model.card.recipe
    cheap = vk.Trainer(quality="fast").fit(train, val).validation
    assert 1 - model.validation.accuracy < (1 - cheap.accuracy) / 2
    logits = vk.load(model.save(tmp_path / "model")).runtime(np.stack([model.preparer(s.source) for s in val.samples]))
    probabilities = model.card.task.probabilities(logits["logits"] / model.card.temperature)
    assert np.allclose(probabilities, model.validation.probabilities, atol=0.02)
    model.export(tmp_path / "model.onnx", check_on=val)


def test_repeated_scenes_are_named_with_a_lower_figure_and_do_not_hide_the_better_backbone(policy):
    policy(strong_size=24, thumbnail_size=8)
    model = vk.Trainer().fit(pictures(40, red=0.5, green=6, shots=6))
    assert "strong at 32 px" in model.card.recipe
    assert "unsure" not in model.card.recipe
    cautions = vk.Trainer(quality="fast").fit(pictures(40, red=0.5, green=6, shots=6)).validation.cautions
    assert "repeated-scenes" in [each.kind for each in cautions]
    assert not vk.Trainer(quality="fast").fit(pictures(240, red=4, green=6)).validation.cautions


def test_a_set_too_large_to_solve_exactly_still_gets_pretrained_features_and_the_strong_backbone(policy, monkeypatch):
    monkeypatch.setattr(kernel, "MOST_SOLVED_EXACTLY", 150)
    monkeypatch.setattr(kernel, "_LANDMARKS", 100)
    policy(most_strong=150)
    model = vk.Trainer().fit(pictures(600, red=4, green=6))
    assert "unsure, strong" in model.card.recipe
    assert model.validation.count == 600
    assert model.evaluate(pictures(300, red=4, green=6, seed=1)).accuracy > 0.985


def test_over_ten_thousand_tiny_pictures_start_from_pretrained_features(policy, monkeypatch):
    monkeypatch.setattr(kernel, "_LANDMARKS", 50)
    rng = np.random.default_rng(0)
    labels = np.arange(10_001) % 2
    pixels = rng.integers(0, 100, (len(labels), 8, 8, 3), np.uint8) + 100 * labels[:, None, None, None].astype(np.uint8)
    model = vk.Trainer(quality="fast").fit(vk.open_dataset(list(pixels), labels=labels))
    assert (model.card.architecture, model.validation.accuracy) == ("cheap + kernel head", 1)


@pytest.mark.parametrize(("red", "architecture"), [(0, "small-net"), (3.5, "cheap + kernel head")])
def test_a_network_from_scratch_is_kept_only_if_it_is_better(red, architecture, monkeypatch):
    fit, learning_rate = FinetuneRecipe.fit, 0.01 if architecture == "small-net" else 1e-9

    def short(self, context):
        return fit(
            self,
            replace(
                context, settings=replace(context.settings, epochs=4, learning_rate=learning_rate, quality="balanced")
            ),
        )

    monkeypatch.setattr(FinetuneRecipe, "fit", short)
    assert vk.Trainer(quality="fast").fit(pictures(200, red=red, green=12, size=8)).card.architecture == architecture


def test_best_shows_both_further_backbones_every_picture(capsys):
    vk.Trainer(quality="best").fit(pictures(300, red=12, green=12))
    assert "adding strong at 32 px and third at 32 px, on every picture" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("one_file", "network"), [(True, "mobilenetv3_large_100"), (False, "vit_small_patch14_dinov2")]
)
def test_a_gpu_that_runs_out_of_memory_costs_no_model(one_file, network, weights, monkeypatch, tmp_path, capsys):
    def out_of_memory(self, context):
        raise RuntimeError(f"CUDA out of memory in {context.settings.model}")

    monkeypatch.setattr(auto, "DINOV2", DINOV2)
    monkeypatch.setattr(auto, "choose_device", lambda asked: "cuda:0")
    monkeypatch.setattr(FinetuneRecipe, "fit", out_of_memory)
    given = weights / f"{MOBILENET.weights.name}.safetensors" if one_file else weights
    vk.Trainer(weights=given, out=tmp_path / "run").fit(pictures(60, red=1, green=1))
    assert f"out of memory in {network}" in capsys.readouterr().err
    assert "kernel head" in vk.load(tmp_path / "run").card.recipe


def test_without_the_strongest_weights_it_goes_on_with_what_is_at_hand(monkeypatch, capsys):
    absent = replace(seeing("strong", 1), weights=vk.HubWeights(repository="maker/absent"))
    monkeypatch.setattr(auto, "SIGLIP", absent)
    monkeypatch.setattr(auto, "DINOV2", seeing("third", 1))
    assert "third" in vk.Trainer().fit(pictures(100, red=1, green=6)).card.recipe
    assert "Going on without strong" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("limit", "added"),
    [(1000, "strong at 32 px, on every"), (200, "strong at 16 px, on every"), (60, r"16 px, on the \d+ hardest")],
)
def test_a_time_limit_buys_as_much_as_fits_and_is_kept(limit, added, monkeypatch, capsys):
    """The clock moves only when the strong backbone runs: by 2 s for a picture at 32 px, on each core."""
    now, run = [0.0], Extractor.run.func

    def slow(self):
        runtime, seconds = run(self), (self.backbone.name == "strong") * self.backbone.preset.size[0] ** 2 / 512
        return lambda batch: now.append(seconds * len(batch)) or runtime(batch)

    monkeypatch.setattr(Extractor, "run", property(slow))
    for clock in ("monotonic", "perf_counter"):
        monkeypatch.setattr(time, clock, lambda: sum(now))
    monkeypatch.setattr(time_budget, "is_converted", lambda *_: True)
    vk.Trainer(time_limit=limit).fit(pictures(200, red=1, green=5))
    assert re.search(added, capsys.readouterr().err)
    assert sum(now) <= limit
    assert "hardest" not in added or sum(now) > 0.85 * limit


def test_a_presets_size_reaches_every_backbone():
    recipe = (
        vk.Trainer(preset="squash:448", backbone=[seeing("a", 0), seeing("b", 1)]).fit(pictures(40, 5, 5)).card.recipe
    )
    assert "a at 448 px" in recipe or "b at 448 px" in recipe
    assert "cheap at 448 px" in vk.Trainer(preset="squash:448", quality="fast").fit(pictures(20, 5, 5)).card.recipe


def test_pictures_held_out_by_request_are_not_fitted():
    model = vk.Trainer(validation=0.25, quality="fast").fit(pictures(80, red=5, green=5))
    assert (model.validation.count, "solved on 60 pictures" in model.card.recipe) == (20, True)


def test_a_callback_sees_each_head_and_changes_nothing():
    class Log(vk.Callback):
        def on_epoch(self, epoch):
            seen.append((epoch.number, epoch.val_accuracy))

    seen, data = [], pictures(100, red=1, green=6)
    watched = vk.Trainer(callbacks=[Log()]).fit(data)
    assert drawn.same_weights(watched, vk.Trainer().fit(data))
    assert [number for number, _ in seen] == [1, 2]
    assert seen[0][1] < seen[1][1] == watched.validation.accuracy


def test_a_long_picture_keeps_its_shape_and_enough_rows_of_patches(policy, monkeypatch, capsys):
    policy(size=64, strong_size=48, least_strong_size=40, thumbnail_size=8)
    monkeypatch.setattr(auto, "SIGLIP", replace(seeing("strong", 1), stride=8))
    data = pictures(40, red=1, green=5)
    model = vk.Trainer().fit(
        vk.open_dataset([each.picture.resize((80, 40)) for each in data.samples], labels=data.labels)
    )
    assert model.card.input_shape == (3, 48, 96)
    assert "adding strong at 40×80 px" in capsys.readouterr().err
