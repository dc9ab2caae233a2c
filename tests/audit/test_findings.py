import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from data_files import put, scene, write
from PIL import Image, ImageDraw

import visionkit as vk
from visionkit.backbones import extractor as backbones
from visionkit.cli import main
from visionkit.core.policy import POLICY
from visionkit.errors import StorageError


def names(samples):
    return [sample.name for sample in samples]


def decide(folder, *decisions):
    listed = [dict(zip(("name", "action", "label"), each, strict=False)) for each in decisions]
    return write(folder / "visionkit-decisions.json", json.dumps({"format": 1, "decisions": listed}))


def test_a_wrong_label_is_the_only_suspect(photos, weights):
    audit = vk.check(photos, weights=weights)
    assert [(each.sample.name, each.suggested) for each in audit.suspects] == [("disc/wrong.png", "stripes")]
    assert audit.ranking[0] == audit.suspects[0]
    assert len(audit.ranking) == audit.count == 41
    assert "disc/wrong.png is labelled disc, and looks like stripes" in str(audit)
    assert "about 100" in audit.skipped[0]


def test_outliers_fit_no_class_and_a_rare_class_is_no_outlier(weights, monkeypatch):
    # A random network knows nothing strange, so features are drawn: three classes, and ten outliers.
    rng = np.random.default_rng(0)
    kinds = [0] * 150 + [1] * 150 + [2] * 24 + [3] * 10
    centres, directions = rng.normal(size=(4, 200)), rng.normal(size=(2, 10, 200))
    values = np.array([centres[kind] + rng.normal(size=10) @ directions[kind // 3] / 3 for kind in kinds])
    values += rng.normal(size=values.shape)
    monkeypatch.setattr(backbones.Extractor, "features", lambda *_: {"object/0": values})
    data = vk.open_dataset(map(scene, range(len(kinds))), labels=kinds[:-10] + [0, 1] * 5)
    audit = vk.check(data, weights=weights)
    assert set(audit.misfits[:10]) == set(data.samples[-10:])
    assert len(audit.misfits) < 14
    assert not audit.skipped


def test_training_finds_the_features_in_the_cache(photos, weights, monkeypatch):
    shutil.copy(photos / "disc/0.png", photos / "stripes/conflict.png")
    computed, cached_rows = [], backbones.cached_rows

    def counting(work, digests, processes):
        def compute(positions):
            computed.extend(positions)
            return work.compute(positions)

        return cached_rows(replace(work, compute=compute), digests, processes)

    monkeypatch.setattr(backbones, "cached_rows", counting)
    monkeypatch.setattr("visionkit.training.recipes.auto.POLICY", replace(POLICY, try_from_scratch=1, good_enough=1))
    vk.check(photos, weights=weights)
    assert len(computed) >= 41
    computed.clear()
    model = vk.Trainer(weights=weights).fit(vk.open_dataset(photos))
    assert "mobilenet" in model.card.recipe
    assert not computed


def test_everything_else_is_found_without_weights(tmp_path):
    root = tmp_path / "data"
    for seed, name in enumerate(["train/a/1", "train/a/2", "train/a/3", "train/b/4", "val/a/5", "val/b/6"]):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        scene(seed).save(root / f"{name}.png")
    scene(0).resize((64, 48)).save(root / "train/a/0-small.jpg")
    shutil.copy(root / "train/a/2.png", root / "train/b/twin.png")
    scene(2).save(root / "val/a/leak.jpg")
    scene(9, (12, 9)).save(root / "train/b/tiny.png")
    Image.new("RGB", (96, 72), "grey").save(root / "train/b/blank.jpg")
    faint = Image.new("RGB", (900, 900), "white")
    ImageDraw.Draw(faint).line([0, 0, 900, 900], "black")
    faint.save(root / "train/b/one-line.png")
    write(root / "train/b/broken.jpg", "not a picture")

    audit = vk.check(root, weights=tmp_path / "nowhere")
    assert list(map(names, audit.copies)) == [["train/a/1.png", "train/a/0-small.jpg"]]
    assert list(map(names, audit.conflicts)) == [["train/a/2.png", "train/b/twin.png"]]
    assert list(map(names, audit.leaks)) == [["train/a/3.png", "val/a/leak.jpg"]]
    assert names(audit.tiny) == ["train/b/tiny.png"]
    assert names(audit.blank) == ["train/b/blank.jpg"]
    assert [(each.name, each.kind) for each in audit.problems] == [("train/b/broken.jpg", "unreadable")]
    assert audit.class_counts == {"a": 6, "b": 6}
    assert "were not looked for. There are no weights at" in str(audit)


def test_a_group_in_two_splits_is_a_leak(tmp_path):
    root = put(tmp_path / "data", "train/a/ann_1.jpg", "train/a/bo_1.jpg", "test/a/ann_2.jpg")
    audit = vk.check(vk.open_dataset(root, group=r"([a-z]+)_\d"))
    assert [set(names(group)) for group in audit.leaks] == [{"train/a/ann_1.jpg", "test/a/ann_2.jpg"}]


def test_uneven_classes_and_missing_files(tmp_path):
    files = [f"{number}.jpg" for number in range(12)]
    rows = [f"{name},{'rare' if name == '0.jpg' else 'common'}" for name in [*files, "gone.jpg"]]
    table = write(put(tmp_path, *files) / "labels.csv", "\n".join(["file,label", *rows]))
    audit = vk.check(table, weights=tmp_path / "nowhere")
    assert [(each.name, each.kind) for each in audit.problems] == [("gone.jpg", "missing")]
    assert "common has 11 pictures and rare has 1" in audit.imbalance[0]
    assert "rare (1)" in audit.imbalance[1]


@pytest.mark.parametrize("labels", [None, ["a", "a"]])
def test_fewer_than_two_classes_skip_the_labels(labels, tmp_path):
    audit = vk.check(vk.open_dataset([scene(0), scene(0)], labels=labels), page=tmp_path / "page.html")
    assert len(audit.copies) == 1
    assert "two classes" in audit.skipped[0]


def test_one_picture_a_class_and_no_readable_picture(tmp_path, weights):
    root = put(tmp_path / "data", "a/1.jpg", "b/2.jpg")
    assert "2 labels could not be tested" in str(vk.check(root, weights=weights))
    for name in ("a/1.jpg", "b/2.jpg"):
        write(root / name, name)
    audit = vk.check(root, weights=weights, page=tmp_path / "page.html")
    assert (audit.count, len(audit.problems)) == (0, 2)


def test_reviewed_pictures_are_not_raised_again(photos, weights):
    shutil.copy(photos / "disc/0.png", photos / "disc/twin.png")
    kept = [(f"disc/{name}.png", "keep") for name in ("wrong", "0", "twin")]
    decide(photos, *kept, ("disc/1.png", "relabel", "stripes"))
    audit = vk.check(photos, weights=weights)
    assert (audit.suspects, audit.copies) == ([], [])
    shutil.copy(photos / "disc/0.png", photos / "disc/third.png")
    assert len(vk.check(photos, weights=weights).copies[0]) == 3


def test_the_command_prints_json_and_imports_no_torch(photos, weights, tmp_path):
    code = "import sys; from visionkit.cli import main; main(standalone_mode=False);assert 'torch' not in sys.modules"
    arguments = [sys.executable, "-c", code, "check", photos, "--json", "--weights", weights]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, check=True)
    found = json.loads(done.stdout)
    assert found["suspects"][0]["name"] == found["ranking"][0]["name"] == "disc/wrong.png"
    assert (tmp_path / "visionkit-check.html").is_file()


@pytest.mark.parametrize(("folder", "data"), [("data", "."), ("data/a", ".."), ("data", "labels.csv")])
def test_the_default_page_stays_out_of_the_pictures_folder(folder, data, tmp_path, cache, monkeypatch):
    root = put(tmp_path / "data", "a/1.jpg", "b/2.jpg")
    if data == "labels.csv":
        write(root / data, "file,label\na/1.jpg,x\nb/2.jpg,y")
    before = sorted(root.rglob("*"))
    monkeypatch.chdir(tmp_path / folder)
    result = CliRunner().invoke(main, ["check", data, "--weights", "nowhere"])
    assert str(cache / "visionkit-check.html") in result.stdout
    assert sorted(root.rglob("*")) == before


def test_only_a_review_page_is_replaced(tmp_path, cache, monkeypatch):
    root = put(tmp_path / "data", "1.jpg")
    monkeypatch.chdir(tmp_path)
    mine = write(tmp_path / "visionkit-check.html", "<!doctype html>mine")
    for taken in (mine, root):
        with pytest.raises(StorageError, match="--page"):
            vk.check(root, page=taken)
    assert str(cache) in CliRunner().invoke(main, ["check", "data"]).stdout
    assert mine.read_text() == "<!doctype html>mine"
    vk.check(root, page="page.html")
    vk.check(put(root, "2.jpg"), page="page.html")
    assert "2 pictures" in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no such name")
def test_a_name_cannot_drive_the_terminal(tmp_path):
    write(put(tmp_path, "1.jpg") / "x\x1b[2J\nforged.jpg", "broken")
    summary = str(vk.check(tmp_path))
    assert "forged" in summary
    assert "\x1b" not in summary
    assert "\nforged" not in summary
