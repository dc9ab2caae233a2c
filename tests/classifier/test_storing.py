import json
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import drawn
import numpy as np
import onnx
import onnxruntime
import pytest
import timm
import torch
from stand_ins import Reply, manifest, standing_in

import visionkit as vk
from visionkit import transforms as T
from visionkit.classifier import exporting, timm_folder
from visionkit.core.task import MULTI_LABEL
from visionkit.metrics import stored

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def saved(frozen_model, tmp_path):
    return frozen_model.save(tmp_path / "模型")


def edit_card(folder, **changes):
    card = json.loads((folder / "visionkit.json").read_text())
    (folder / "visionkit.json").write_text(json.dumps(card | changes))
    return card


def test_a_saved_model_answers_the_same_and_names_no_file_of_the_users(frozen_model, saved, photos):
    assert list(vk.load(saved).predict(photos)) == list(frozen_model.predict(photos))
    assert {path.suffix for path in saved.iterdir()} == {".json", ".onnx", ".safetensors"}
    assert not any(b".jpg" in path.read_bytes() for path in saved.glob("*.json"))


def test_format_1_still_opens():
    for folder in (STORED / "format-1", STORED / "format-1/checkpoints/last"):
        model = vk.load(folder)
        assert [each.label for each in model.predict(drawn.dataset(counts={"cat": 2, "dog": 2}, seed=8))] == [
            *("cat", "cat", "dog", "dog")
        ]
    assert vk.load(STORED / "format-1").predict(drawn.dataset(drawn.arrow))[0].unfamiliar


def test_nothing_is_overwritten_unasked(frozen_model, saved, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for place, message in ((saved, "already holds"), (tmp_path, "not empty"), (tmp_path / "notes.txt", "is a file")):
        with pytest.raises(vk.VisionkitError, match=message):
            frozen_model.save(place)
    frozen_model.save(tmp_path, overwrite=True)
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("pattern", ["*.json", "*.onnx", "weights-*", "familiarity-*", "validation-*"])
@pytest.mark.parametrize("harm", [lambda path: path.write_bytes(path.read_bytes()[:-9]), Path.unlink])
def test_a_damaged_folder_is_called_that(saved, pattern, harm):
    harm(next(saved.glob(pattern)))
    with pytest.raises(vk.VisionkitError, match=r"is damaged|not a model"):
        vk.load(saved)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 3}, "newer visionkit"),
        ({"task": "boxes"}, "damaged"),
        ({"thresholds": {"eel": 0.5}}, "damaged"),
        ({"classes": "ab"}, "damaged"),
        ({"classes": ["only"]}, "damaged"),
        ({"preset": {"size": [99999, 99999]}}, "damaged"),
        ({"files": {"graph": "../graph-00000000.onnx", "weights": "../weights-00000000.safetensors"}}, "not the name"),
    ],
)
def test_an_edited_card_is_refused(saved, photos, changes, message):
    edit_card(saved, **changes)
    with pytest.raises(vk.VisionkitError, match=message):
        vk.load(saved).predict(photos / "cat/0.jpg")


@pytest.mark.parametrize("location", ["secret", "../secret", "{tmp_path}/secret"])
def test_a_strangers_graph_reads_no_file(saved, photos, tmp_path, monkeypatch, location):
    (tmp_path / "secret").write_bytes(bytes(8))
    monkeypatch.chdir(tmp_path)
    model = onnx.load_from_string(next(saved.glob("*.onnx")).read_bytes())
    stolen = model.graph.initializer.add(name="stolen", dims=[2], data_type=onnx.TensorProto.FLOAT, data_location=1)
    stolen.external_data.add(key="location", value=location.format(tmp_path=tmp_path))
    last = next(node for node in model.graph.node if node.output[0] == "logits")
    last.op_type = "Add"
    last.input.append("stolen")
    name = f"graph-{zlib.crc32(model.SerializeToString()):08x}.onnx"
    (saved / name).write_bytes(model.SerializeToString())
    edit_card(saved, files=edit_card(saved)["files"] | {"graph": name})
    with pytest.raises(vk.VisionkitError, match=r"(?i)can't load.*(external|path|file)"):
        vk.load(saved).predict(photos / "cat/0.jpg")


def test_a_link_out_of_the_folder_is_not_followed(saved, tmp_path):
    graph = next(saved.glob("*.onnx"))
    try:
        graph.symlink_to(graph.rename(tmp_path / "elsewhere"))
    except OSError:
        pytest.skip("links need a privilege here")
    with pytest.raises(vk.VisionkitError, match="leads out"):
        vk.load(saved)


RECIPES = {
    "frozen": {"quality": "fast"},
    "two backbones": {"quality": "best"},
    "from scratch": {"weights": None, "epochs": 6},
    "tuned": {"epochs": 1, "preset": "squash:64"},
    "grey crop": {"model": "lenet5", "epochs": 2, "preset": "random_crop:24"},
}


@pytest.mark.parametrize("recipe", RECIPES)
def test_an_export_answers_like_predict_in_bare_onnxruntime(recipe, hub, tmp_path):
    data = drawn.dataset(size=(40, 30) if recipe == "two backbones" else (72, 56))
    model = vk.Trainer(**RECIPES[recipe]).fit(data, drawn.dataset(seed=1, counts={"cat": 13, "dog": 13}))
    test = drawn.dataset(counts={"cat": 2, "dog": 1}, seed=2, size=(130, 90))
    session = onnxruntime.InferenceSession(model.export(tmp_path / "model.onnx", check_on=test))
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["cat", "dog"]
    pictures, expected = np.stack([picture for picture, _ in test]), model.predict(test)
    for count in (1, 3):
        probabilities, unfamiliarity = session.run(None, {session.get_inputs()[0].name: pictures[:count]})
        assert probabilities[:, 0] == pytest.approx([each.probabilities["cat"] for each in expected[:count]], abs=0.03)
        assert unfamiliarity == pytest.approx([each.unfamiliarity for each in expected[:count]], rel=0.2)


def test_an_export_that_disagrees_is_not_kept(frozen_model, photos, tmp_path, monkeypatch):
    right = exporting.shrunk
    monkeypatch.setattr(
        exporting, "shrunk", lambda g, x, preset: g.op("Gather", right(g, x, preset), [2, 1, 0], axis=3)
    )
    with pytest.raises(vk.VisionkitError, match="disagrees"):
        frozen_model.export(tmp_path / "model.onnx", check_on=photos)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["mobilenetv3_large_100", "vit_small_patch14_dinov2"])
def test_timm_loads_an_exported_folder_with_the_same_answers(name, hub, photos, tmp_path):
    model = vk.Trainer(model=name, epochs=1, preset=T.squash(56)).fit(photos)
    module = timm.create_model(f"local-dir:{model.export(tmp_path, format='timm')}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=module))
    with torch.no_grad():
        probabilities = module(transform(vk.load_image(photos / "cat/0.jpg"))[None]).softmax(1)[0]
    assert module.pretrained_cfg["label_names"] == ["cat", "dog"]
    assert probabilities.tolist() == pytest.approx(
        [*model.predict(photos / "cat/0.jpg")[0].probabilities.values()], abs=1e-3
    )


def test_a_timm_export_gives_the_same_answers_or_is_refused(photos, tmp_path, monkeypatch):
    trainer = vk.Trainer(model="test_resnet", weights=None, preset="squash:32", epochs=12, learning_rate=0.003)
    model = trainer.fit(photos)

    def export(fit, name):
        changed = replace(model, card=replace(model.card, preset=replace(model.card.preset, fit=fit)))
        return changed.export(tmp_path / name, format="timm", check_on=photos)

    assert json.loads((export("crop", "crop") / "config.json").read_text())["pretrained_cfg"]["crop_mode"] == "center"
    tagger = replace(model, card=replace(model.card, task=MULTI_LABEL, thresholds={"cat": 0.3}))
    for _ in range(2):
        config = tagger.export(tmp_path / "crop", format="timm", overwrite=True) / "config.json"
    assert json.loads(config.read_text())["thresholds"] == {"cat": 0.3}
    with pytest.raises(vk.VisionkitError, match="pads with the mean colour"):
        export("pad", "pad")
    right = timm_folder.create_transform
    monkeypatch.setattr(timm_folder, "create_transform", lambda **config: lambda image: right(**config)(image).flip(0))
    with pytest.raises(vk.VisionkitError, match="disagrees"):
        export("squash", "wrong")
    assert [path.name for path in tmp_path.iterdir()] == ["crop"]


@pytest.mark.parametrize("format", ["onnx", "timm"])
@pytest.mark.parametrize("name", ["x.tflite", "x.mlpackage", "x.PT"])
def test_a_name_that_promises_another_format_is_refused(name, format, frozen_model, tmp_path):
    with pytest.raises(vk.VisionkitError, match=r"ONNX.*timm"):
        frozen_model.export(tmp_path / name, format=format)
    assert not any(tmp_path.iterdir())


def test_the_held_out_scores_are_saved_without_names(frozen_model, saved):
    validation = vk.load(saved).validation
    assert validation.to_dict() | {"worst_errors": []} == frozen_model.validation.to_dict() | {"worst_errors": []}
    assert not any(b".jpg" in path.read_bytes() for path in saved.glob("validation-*"))
    assert vk.load(STORED / "format-1").validation is None


def test_of_very_many_held_out_scores_a_sample_is_saved(frozen_model, tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "_MOST_PROBABILITIES", 20)
    validation = vk.load(frozen_model.save(tmp_path)).validation
    assert validation.count == 10
    assert f"sample of {frozen_model.validation.count} pictures" in validation.note


def test_a_finished_run_that_is_resumed_has_its_scores(photos, weights, tmp_path):
    trainer = vk.Trainer(weights=weights, quality="fast", out=tmp_path, resume=True)
    assert trainer.fit(photos).validation.loss == trainer.fit(photos).validation.loss


def test_a_kernel_head_of_format_1_gives_the_answers_that_it_gave():
    expected = json.loads((STORED / "format-1-kernel-answers.json").read_text())
    answers = vk.load(STORED / "format-1-kernel").predict(STORED / "format-1-collection")
    assert {each.name: each.label for each in answers} == {name: each["label"] for name, each in expected.items()}
    for each in answers:
        assert each.probabilities == pytest.approx(expected[each.name]["probabilities"], abs=1e-3)
        assert each.unfamiliarity == pytest.approx(expected[each.name]["unfamiliarity"], rel=1e-2)


def test_a_collection_of_format_1_remembers_what_the_user_deleted(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    folder = shutil.copytree(STORED / "format-1-collection", tmp_path / "collection")
    before, deleted = manifest(folder), min(folder.glob("cat/*"))
    with standing_in() as server:
        server.routes["/again.png"] = Reply(deleted.read_bytes())
        deleted.unlink()
        found = [vk.Candidate(url=f"{server.url}/{name}") for name in ("again.png", "new.jpg")]
        crawler = vk.Crawler(name="given", search=lambda search: found)
        assert vk.collect("cat", folder, crawler=crawler, count=4, allow_private=True).added == 1
    assert manifest(folder)[:6] == before
    assert not deleted.exists()


def test_decisions_of_format_1_have_the_effect_that_they_had(tmp_path):
    folder = shutil.copytree(STORED / "format-1-collection", tmp_path / "collection")
    assert vk.open_dataset(folder).class_counts == {"cat": 3, "dog": 3}
    shutil.copy(STORED / "format-1-decisions.json", folder / "visionkit-decisions.json")
    data, expected = vk.open_dataset(folder), json.loads((STORED / "format-1-decided.json").read_text())
    assert {"labels": {each.name: each.label for each in data.samples}, "kept": sorted(data.kept)} == expected
