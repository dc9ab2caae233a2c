import csv
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice, repeat

import drawn
import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

import visionkit as vk
from visionkit.base.text import submission_text


def test_every_form_of_a_picture_gets_the_same_answer(frozen_model, photos):
    path = photos / "cat/0.jpg"
    array = np.array(vk.load_image(path))
    tensor = torch.from_numpy(array).permute(2, 0, 1)
    forms = [str(path), path, path.read_bytes(), vk.load_image(path), array, tensor]
    answers = [*frozen_model.predict(forms), *(frozen_model.predict(form)[0] for form in [*forms, tensor[None]])]
    assert {(each.label, round(each.probability, 4)) for each in answers} == {("cat", round(answers[0].probability, 4))}
    assert sum(answers[0].probabilities.values()) == pytest.approx(1)


def test_a_broken_picture_costs_only_its_own_row(frozen_model, photos, tmp_path):
    (tmp_path / "half.jpg").write_bytes((photos / "cat/0.jpg").read_bytes()[:700])
    answers = frozen_model.predict([photos / "cat/0.jpg", tmp_path / "half.jpg", "gone.jpg", 7, photos / "dog/20.jpg"])
    assert [each.label for each in answers] == ["cat", None, None, None, "dog"]
    assert [bool(each.error) for each in answers] == [False, True, True, True, False]


def test_streaming_reads_only_a_little_ahead(frozen_model, photos):
    assert [each.label for each in islice(frozen_model.predict_stream(repeat(photos / "cat/0.jpg")), 9)] == ["cat"] * 9


def test_threads_can_share_a_model(frozen_model, photos):
    expected = frozen_model.predict(photos)
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(replace(frozen_model).predict, [each.path for each in expected]))
    assert [each[0].probability for each in answers] == pytest.approx([each.probability for each in expected], abs=1e-4)


def test_tables_keep_the_lists_order_and_never_hold_a_formula(frozen_model, photos, tmp_path):
    model = replace(frozen_model, card=replace(frozen_model.card, classes=["=1+1", "-1"]))
    (tmp_path / "test.csv").write_text("Image\ndog/21.jpg\ncat/gone.jpg\ncat/3.jpg\ndog/22.jpg\n")
    for name in ("dog/21.jpg", "cat/3.jpg", "dog/22.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes((photos / name).read_bytes())
    answers = model.predict(tmp_path / "test.csv")
    assert answers.to_submission(tmp_path / "out.csv").read_text().split() == [
        *("Image,Class", "dog/21.jpg,-1", "cat/gone.jpg,", "cat/3.jpg,'=1+1", "dog/22.jpg,-1")
    ]
    rows = list(csv.DictReader(answers.to_csv(tmp_path / "all.csv", probabilities=True).read_text().splitlines()))
    assert rows[1]["error"]
    assert rows[0]["p(-1)"] == rows[0]["probability"]


def test_sorting_copies_and_never_overwrites_or_escapes(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "x.jpg").write_text(name)
    for name in "aba":
        vk.Prediction(path=tmp_path / name / "x.jpg", name="x", label="../up").copy_into(tmp_path / "sorted")
    assert {path.name: path.read_text() for path in tmp_path.glob("sorted/*/*")} == {"x.jpg": "a", "x (2).jpg": "b"}


def test_classes_are_matched_by_name(frozen_model):
    assert frozen_model.evaluate(drawn.dataset(counts={"dog": 5}, seed=4)).accuracy == 1
    with pytest.raises(vk.VisionkitError, match="lacks: 'eel'"):
        frozen_model.evaluate(drawn.dataset(counts={"dog": 1, "eel": 1}))


def test_a_score_on_pictures_that_the_model_has_met_is_called_that(frozen_model, photos, tmp_path):
    model = vk.load(frozen_model.save(tmp_path))
    assert "40 of these pictures were trained on" in model.evaluate(photos).caveat
    assert not model.evaluate(drawn.class_folders(tmp_path / "new", seed=9)).caveat


def test_unlike_pictures_are_unfamiliar_and_like_ones_mostly_not():
    model = vk.Trainer(weights=None, preset="squash:16", epochs=8).fit(drawn.dataset(), drawn.dataset(seed=1))
    alike, unlike = (model.predict(drawn.dataset(draw, seed=2)) for draw in (drawn.blob, drawn.arrow))
    assert sum(each.unfamiliar for each in alike) <= 6
    assert sum(each.unfamiliar for each in unlike) >= 36


def test_black_white_and_noise_frames_are_unfamiliar(frozen_model):
    frames = [np.full((60, 80, 3), shade, np.uint8) for shade in (0, 255)]
    frames.append(np.random.default_rng(7).integers(0, 256, (224, 224, 3), np.uint8))
    assert frozen_model.familiarity.blanks is not None
    assert all(each.unfamiliar for each in frozen_model.predict(frames))


def object_or_none(label, rng):
    return drawn.ground(rng, (72, 56)) if label == "none" else drawn.blob(label, rng)


@pytest.mark.parametrize("name", [None, "convnet3", "test_resnet", "test_vit"])
def test_the_heat_map_falls_on_a_planted_object(name, frozen_model):
    model = frozen_model
    if name:
        trainer = vk.Trainer(
            model=name, weights=None, preset="squash:32+shift:0.3", epochs=25, learning_rate=0.001, validation=0
        )
        model = trainer.fit(drawn.dataset(object_or_none, {"dog": 20, "none": 20}))
    heat = model.explain(drawn.blob("dog", np.random.default_rng(1), at=(0.7, 0.3)), "dog", cells=6).heat
    row, column = np.unravel_index(heat.argmax(), heat.shape)
    assert row <= 2 < column


def test_a_display_is_read_cell_by_cell(frozen_model):
    rng = np.random.default_rng(0)
    display = Image.fromarray(np.hstack([drawn.blob(label, rng) for label in ("dog", "cat", "dog")]))
    assert frozen_model.read_display(display, 3) == "dogcatdog"


def test_embeddings_put_a_class_together(frozen_model, photos):
    features = frozen_model.embed(photos)
    similar = features @ features.T
    assert len(features) == 40
    assert similar[:20, :20].mean() > similar[:20, 20:].mean() + 0.1


def test_a_report_shows_the_worst_errors_and_a_notebook_the_pictures(frozen_model, photos, tmp_path):
    wrong = vk.open_dataset([photos / "cat/0.jpg", photos / "cat/1.jpg"], labels=["cat", "dog"])
    frozen_model.evaluate(wrong, report=tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text("utf-8").count("data:image/") == 2
    assert frozen_model.predict(wrong)._repr_html_().count("data:image/") == 2


def test_a_model_that_has_predicted_can_be_pickled(frozen_model, photos):
    for pictures in (photos / "cat/0.jpg", photos / "dog"):
        answers = list(frozen_model.predict(pictures))
        assert list(pickle.loads(pickle.dumps(frozen_model)).predict(pictures)) == answers


def test_a_submission_keeps_a_name_that_cannot_run(tmp_path):
    answers = vk.Predictions([vk.Prediction(path=None, name="-Xk3a.jpg", label="-ve")], ["-ve"])
    assert answers.to_submission(tmp_path / "out.csv").read_text().split() == ["Image,Class", "-Xk3a.jpg,-ve"]
    for name in ("-Xk3a", "-a-b_c.png", "@home/1 2.jpg", "+x.jpg", "-A1.jpg"):
        assert submission_text(name) == name
    for formula in ("=a.jpg", "-A1", "-2-3", "+1+1", "@SUM(A1).jpg", "-cmd|' /C calc'!A0.jpg", " -x\n=1", "-a+b"):
        assert submission_text(formula) == f"'{formula}"


def dim_and_deep(picture):
    return np.asarray(picture).astype(np.uint16) * 16


def cut_out(picture):
    """Its blue is see-through, and so takes the background's colour."""
    pixels = np.asarray(picture)
    return Image.fromarray(np.dstack([pixels, np.where(pixels[..., 2] > 200, 0, 255).astype(np.uint8)]))


def inverted(picture):
    return ImageOps.invert(picture)


@pytest.mark.parametrize(
    ("change", "option"),
    [
        (dim_and_deep, {"white_level": 4080}),
        (cut_out, {"background": drawn.COLOURS["dog"]}),
        (inverted, {"loader": inverted}),
    ],
)
def test_a_datasets_own_settings_are_obeyed_everywhere(change, option, frozen_model, tmp_path):
    plain = drawn.dataset(counts={"cat": 1, "dog": 2}, seed=5)
    pictures, labels = [change(each.picture) for each in plain.samples], ["cat", "dog", "cat"]
    told, untold = vk.open_dataset(pictures, labels=labels, **option), vk.open_dataset(pictures, labels=labels)
    plain = vk.open_dataset([each.picture for each in plain.samples], labels=labels)
    assert frozen_model.embed(told) == pytest.approx(frozen_model.embed(plain))
    assert frozen_model.embed(untold) != pytest.approx(frozen_model.embed(plain))
    assert list(frozen_model.predict([told, plain])) == list(frozen_model.predict(plain)) * 2
    for name, data in (("told", told), ("plain", plain)):
        assert frozen_model.evaluate(data, report=tmp_path / f"{name}.html").worst_errors()
    assert (tmp_path / "told.html").read_bytes() == (tmp_path / "plain.html").read_bytes()
    frozen_model.export(tmp_path / "model.onnx", check_on=told)


def test_a_models_loader_gets_what_it_got_in_training(frozen_model, photos, tmp_path):
    picture = vk.load_image(photos / "cat/0.jpg")
    expected = frozen_model.embed(picture)
    assert replace(frozen_model, loader=Image.open).embed(picture) == pytest.approx(expected)
    data = drawn.dataset(size=(16, 16))
    data.loader = inverted
    vk.Trainer(weights=None, steps=1).fit(data).save(tmp_path)
    assert vk.load(tmp_path, loader=inverted).embed(picture) == pytest.approx(
        vk.load(tmp_path, loader=lambda same: same).embed(inverted(picture))
    )
    refusing = vk.load(tmp_path, loader=lambda picture: picture.convert("no such mode"))
    assert "the loader failed" in refusing.predict(picture)[0].error
