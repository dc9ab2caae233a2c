"""Tags, thresholds and shift, on a network whose logits are the mean colour of a picture."""

import json
import pickle
import time
from dataclasses import dataclass, replace

import numpy as np
import onnxruntime
import pytest
from click.testing import CliRunner
from PIL import Image

import visionkit as vk
from visionkit.base.process_group import ProcessGroup
from visionkit.classifier.card import Card
from visionkit.cli import main
from visionkit.data.decode import Decoding
from visionkit.heads.softening import usual_softening
from visionkit.runtime.graph import FLOAT, UINT8, Graph
from visionkit.training.context import FitContext

COLOURS = ["blue", "green", "red"]
PRESET = vk.transforms.squash(8)


def pictures(count, *, tags, noise=10, seed=0, brightness=0):
    """Each class brightens one channel."""
    rng = np.random.default_rng(seed)
    has = rng.random((count, 3)) < 0.4 if tags else np.eye(3, dtype=bool)[np.arange(count) % 3]
    colours = 90 + 76 * has[:, None, None, ::-1] + rng.normal(brightness, noise, (count, 1, 1, 3))
    pixels = (colours + rng.normal(0, 30, (count, 8, 8, 3))).clip(0, 255).astype(np.uint8)
    labels = [[name for name, present in zip(COLOURS, row, strict=True) if present] for row in has]
    return vk.open_dataset([Image.fromarray(each) for each in pixels], labels=labels if tags else [x for [x] in labels])


def fitted(data):
    graph = Graph()
    pixels = graph.op("Cast", graph.input("pictures", UINT8, ["N", 8, 8, 3]), to=FLOAT)
    colour = graph.op("Gather", graph.op("ReduceMean", pixels, [1, 2], keepdims=0), [2, 1, 0], axis=1)
    graph.output("logits", graph.op("Div", graph.op("Sub", colour, 128.0), 10.0), ["N", 3])
    graph.output("features", colour, ["N", 3])
    card = Card(
        classes=COLOURS, architecture="colour", provider=None, input_shape=(3, 8, 8), preset=PRESET, decoding=Decoding()
    )
    model = vk.Classifier(card=card, network=graph.model())
    context = FitContext(vk.Trainer(), data, None, ProcessGroup(), time.monotonic(), None)
    read, _ = context.read(PRESET)
    return context.result(model, read, read, (model.embed(data) - 128) / 10, "Held out.").model


@dataclass(frozen=True)
class Brightness:
    """Stands in for a familiarity."""

    held_out: np.ndarray | None

    @property
    def softening(self):
        return None if self.held_out is None else usual_softening(self.held_out, 0.5)

    def unfamiliarity(self, features, logits):
        return features.mean(axis=1) / 150

    def add_to(self, graph, features, logits):
        return graph.op("Div", graph.op("ReduceMean", features, [1], keepdims=0), 150.0)


def wary(model, data):
    return replace(model, familiarity=Brightness(np.percentile(model.embed(data).mean(axis=1) / 150, range(101))))


@pytest.fixture
def tagger():
    return fitted(pictures(90, tags=True))


@pytest.fixture
def unsure():
    return fitted(pictures(300, tags=False, noise=35))


def stored_format(model, folder):
    return json.loads((model.save(folder) / "visionkit.json").read_text())["format_version"]


def test_tags_are_predicted_scored_and_saved(tagger, tmp_path):
    assert stored_format(tagger, tmp_path / "model") == 2
    test = pictures(60, tags=True, seed=1)
    for model in (vk.load(tmp_path / "model"), pickle.loads(pickle.dumps(tagger))):
        assert model.card == tagger.card
        assert model.validation.macro_f1 == 1
        assert [each.labels for each in model.predict(test)] == [each.labels for each in test.samples]
    scores = tagger.evaluate(test)
    assert (scores.macro_f1, scores.mean_average_precision, scores.cautions) == (1, 1, [])
    assert scores.headline == "Macro F1 1.000 and mean average precision 1.000 on 60 pictures"
    assert tagger.evaluate(pictures(30, tags=False, seed=1)).accuracy == 1


def test_a_model_of_one_class_refuses_to_be_scored_on_tags(unsure):
    with pytest.raises(vk.VisionkitError, match="several tags"):
        unsure.evaluate(pictures(20, tags=True))


def test_tags_in_tables_folders_and_the_report(tagger, tmp_path):
    (tmp_path / "new").mkdir()
    for name, colour in {"a": (200, 200, 50), "b": (50, 50, 50)}.items():
        Image.new("RGB", (8, 8), colour).save(tmp_path / f"new/{name}.png")
    answers = tagger.predict(tmp_path / "new")
    assert answers.to_submission(tmp_path / "s.csv").read_text().split() == ["Image,Class", "a.png,green;red", "b.png,"]
    for each in answers:
        each.copy_into(tmp_path / "sorted")
    assert sorted(path.parent.name for path in tmp_path.glob("sorted/*/*")) == ["_untagged", "green", "red"]
    wrong = vk.open_dataset([each.path for each in answers], labels=[["red"], ["blue", "red"]])
    page = tmp_path / "page.html"
    assert {each.at_fault for each in tagger.evaluate(wrong, report=page).worst_errors()} == {"green", "blue"}
    assert "what speaks for green" in page.read_text("utf-8")


def test_the_heat_map_of_a_tag_ignores_the_other_tags(tagger):
    picture = Image.new("RGB", (8, 8), (90, 90, 90))
    picture.paste((250, 90, 90), (0, 0, 3, 3))
    picture.paste((90, 90, 250), (5, 5, 8, 8))
    assert [tagger.explain(picture, tag, cells=4).heat.argmax() for tag in ("red", "blue")] == [0, 15]


@pytest.mark.parametrize("wish", ["recall", "precision"])
def test_a_threshold_meets_the_wish_on_new_pictures_and_shows_its_price(wish, unsure, tmp_path, capsys):
    model = vk.load(unsure.with_threshold("red", **{wish: 0.97}).save(tmp_path / "model"))
    assert "false alarms" in capsys.readouterr().err
    assert "false alarms" in str(model.validation)
    assert getattr(model.validation.per_class["red"], wish) >= 0.97
    test = pictures(600, tags=False, noise=35, seed=1)
    before, after = (getattr(each.evaluate(test).per_class["red"], wish) for each in (unsure, model))
    assert before < 0.92 < after
    assert [each.label for each in model.predict(test)] == [COLOURS[at] for at in model.evaluate(test).predicted]
    assert (stored_format(unsure, tmp_path / "a"), stored_format(model, tmp_path / "b")) == (1, 2)


def test_a_recall_that_few_pictures_cannot_promise_gets_a_caution(tagger):
    doubted = tagger.with_threshold("red", recall=0.99)
    assert [each.kind for each in doubted.validation.cautions] == ["too-few"]
    assert doubted.with_threshold("red", recall=0.9).validation.cautions == []


def test_a_second_threshold_keeps_the_first_or_is_refused(unsure):
    first = unsure.with_threshold("red", recall=0.9)
    both = first.with_threshold("blue", recall=0.8).validation.per_class
    assert (both["red"], both["blue"].recall >= 0.8) == (first.validation.per_class["red"], True)
    with pytest.raises(vk.VisionkitError, match="can't hold together"):
        first.with_threshold("blue", recall=1)


@pytest.mark.parametrize(
    ("label", "wish", "message"),
    [
        ("red", {}, "exactly one"),
        ("red", {"recall": 0.9, "precision": 0.9}, "exactly one"),
        ("red", {"recall": 95}, "such as 0.95"),
        ("pink", {"probability": 0.5}, "no class 'pink'"),
        ("red", {"recall": 0.9}, "held-out pictures"),
    ],
)
def test_a_threshold_that_cannot_be_set_is_refused(label, wish, message, tagger):
    with pytest.raises(vk.VisionkitError, match=message):
        replace(tagger, validation=None).with_threshold(label, **wish)


def test_a_far_batch_is_noticed_and_gets_lower_probabilities(unsure):
    model = wary(unsure, pictures(300, tags=False, noise=35))
    near, far = (pictures(150, tags=False, noise=35, seed=1, brightness=each) for each in (0, 50))

    def drop(data):
        before, after = (np.mean([each.probability for each in one.predict(data)]) for one in (unsure, model))
        return before - after

    assert drop(near) < 0.005 < 0.01 < drop(far)
    assert model.predict(near).cautions == model.predict(far)[:1].cautions == []
    assert [each.kind for each in model.predict(far).cautions] == ["shift"]
    assert model.evaluate(far).cautions == model.predict(far).cautions
    old = replace(model, familiarity=Brightness(None)).predict(far)
    assert [each.probabilities for each in old] == [each.probabilities for each in unsure.predict(far)]


def test_the_predict_command_says_that_a_batch_is_far(unsure, tmp_path, monkeypatch):
    monkeypatch.setattr(vk, "load", lambda folder: wary(unsure, pictures(60, tags=False)))
    for number in range(8):
        Image.new("RGB", (8, 8), "white").save(tmp_path / f"{number}.png")
    result = CliRunner().invoke(main, ["predict", "model", str(tmp_path), "--json"], catch_exceptions=False)
    assert "score doesn't apply" in result.stderr
    assert [each["kind"] for each in json.loads(result.stdout)["cautions"]] == ["shift"]


@pytest.mark.parametrize("tags", [False, True])
def test_an_export_softens_and_decides_as_predict_does(tags, tmp_path):
    data, test = pictures(90, tags=tags, noise=35), pictures(60, tags=tags, noise=35, seed=1, brightness=30)
    model = wary(fitted(data), data).with_threshold("red", probability=0.1).with_threshold("blue", probability=0.8)
    session = onnxruntime.InferenceSession(model.export(tmp_path / "model.onnx"))
    probabilities, _, answers = session.run(None, {"pictures": np.stack([picture for picture, _ in test])})
    expected = model.evaluate(test)
    assert probabilities == pytest.approx(expected.probabilities, abs=1e-4)
    assert (answers == expected.answers).all()
    assert json.loads(session.get_modelmeta().custom_metadata_map["thresholds"]) == model.card.thresholds
