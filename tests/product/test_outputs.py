"""No output of any command or method replaces anything but its own earlier self."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import visionkit as vk
from visionkit.base import files
from visionkit.classifier.predictor import Predictor
from visionkit.cli import main
from visionkit.data.class_folders import folder_name, folder_names
from visionkit.errors import StorageError

PICTURES = ["cat/0.jpg", "cat/1.jpg", "dog/20.jpg", "dog/21.jpg"]


@pytest.fixture
def model(frozen_model, photos, tmp_path, monkeypatch):
    """The current folder holds the model `m`, the dataset `p`, and some files of the user's."""
    monkeypatch.chdir(tmp_path)
    for name in PICTURES:
        files.write_file(Path("p", name), (photos / name).read_bytes(), durable=False)
    Path("labels.csv").write_bytes(b"Image,Class\r\n" + b"".join(f"p/{x},{x[:3]}\r\n".encode() for x in PICTURES))
    for name in ("mine.html", "mine.onnx", "own/report.html", "own/config.json", "other/visionkit.json"):
        files.write_file(name, "<!doctype html> mine", durable=False)
    return vk.load(frozen_model.save("m"))


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def assert_refused(line):
    before, result = contents(), run(line)
    assert (result.exit_code, result.stdout, result.stderr.count("Error: ")) == (1, "", 1), line
    assert contents() == before


@pytest.mark.parametrize(
    "line",
    [
        *(
            f"{command} {target}"
            for command in (
                "predict m p --csv",
                "predict m p --submission",
                "evaluate m p --report",
                "check p --page",
                "explain m p/cat/0.jpg --out",
            )
            for target in (
                "labels.csv",
                "mine.html",
                "p/cat/1.jpg",
                "p/cat/new.jpg",
                "m/visionkit.json",
                "p",
                "mine.html/x",
            )
        ),
        "predict m p --csv answers.xlsx",
        "predict m p --csv p/answers.csv",
        "predict m p --csv a.csv --submission own/../A.csv",
        "predict m p --csv a --sort-into a",
        "predict m p --sort-into p/sorted",
        "predict m p --sort-into labels.csv",
        "predict m p/cat --sort-into p",
        "predict m p/cat/0.jpg --sort-into p/sorted",
        "predict m labels.csv --sort-into p/sorted",
        "evaluate m p --report p/visionkit-decisions.json",
        "export m mine.onnx --overwrite",
        "export m m/visionkit.json --overwrite",
        "export m own --format timm --overwrite",
    ],
)
def test_a_harmful_output_is_refused_before_any_work(line, model, monkeypatch):
    monkeypatch.delattr(Predictor, "_stream")
    assert_refused(line)


def test_the_methods_refuse_as_the_commands_do(model):
    before = contents()
    for answers in (model.predict("p"), model.predict(vk.open_dataset("p"))):
        for write in (answers.to_csv, answers.to_submission):
            for target in ("labels.csv", "p/cat/1.jpg", "m/visionkit.json", "p/answers.csv"):
                with pytest.raises(StorageError):
                    write(target)
        with pytest.raises(StorageError, match="inside"):
            answers[0].copy_into("p/sorted")
    with pytest.raises(StorageError, match="not a model's file"):
        model.save("other", overwrite=True)
    assert contents() == before


def test_sorting_stays_out_of_the_dataset_round_a_split_or_a_label_file(model):
    for split in ("train", "test"):
        shutil.copytree("p", f"splits/{split}")
    shutil.copytree("p/cat", "listed/images")
    Path("listed/labels.csv").write_text("image,label\nimages/0.jpg,cat\n")
    assert_refused("predict m splits/test --sort-into splits/train")
    assert_refused("predict m listed/labels.csv --sort-into listed/sorted")
    assert run("predict m splits/test listed/labels.csv --sort-into sorted").exit_code == 0


def test_links_are_seen_through(model):
    run("predict m p --csv ours.csv")
    try:
        for link, target in (
            ("to-labels.csv", "labels.csv"),
            ("to-p", "p"),
            ("to-ours.csv", "ours.csv"),
            ("lost.csv", "x"),
        ):
            Path(link).symlink_to(target)
        os.link("ours.csv", "hard.csv")
    except OSError:
        pytest.skip("links need a privilege here")
    for option in ("p --csv to-labels.csv", "p --csv lost.csv", "p --sort-into to-p/sorted", "ours.csv --csv hard.csv"):
        assert_refused(f"predict m {option}")
    assert_refused("predict m p --csv ours.csv --submission to-ours.csv")
    run("predict m p --csv to-ours.csv --probabilities")
    assert Path("to-ours.csv").is_symlink()
    assert "p(cat)" in Path("ours.csv").read_text()


@pytest.mark.parametrize(
    "line",
    [
        "predict m p --csv out.csv",
        "predict m p --submission out.csv",
        "evaluate m p --report out.html",
        "check p --page out.html",
        "export m --overwrite out.onnx",
    ],
)
def test_an_output_replaces_its_earlier_self_until_that_is_edited(line, model, cache):
    out = Path(line.split()[-1])
    out.touch()
    assert run(line).exit_code == run(line).exit_code == 0
    if "submission" not in line:  # Nothing in a submission tells it from a label file.
        shutil.rmtree(cache / "receipts")
        assert run(line).exit_code == 0
    out.write_bytes(out.read_bytes().replace(b"cat", b"cow"))
    assert_refused(line)


def test_an_output_replaces_no_other_kind_and_no_input(model):
    run("predict m p --csv table --submission submission.csv")
    run("evaluate m p --report report")
    for line in (
        "predict m p --submission table",
        "check p --page report",
        "predict m submission.csv --submission submission.csv",
    ):
        assert_refused(line)
    with pytest.raises(StorageError, match="one of the inputs"):
        model.predict("submission.csv").to_submission("submission.csv")


def test_a_table_outlives_a_run_that_reads_no_picture(model):
    run("predict m p --csv out.csv")
    assert_refused("predict m gone.jpg --csv out.csv")


def test_what_may_be_written_among_the_pictures_changes_nothing(model):
    for path in list(Path("p").glob("*/*")):
        path.rename(Path("p", f"{path.parent.name}.{path.name}"))
    before = vk.open_dataset("p").samples
    for line in ("predict m p --csv p/predictions.csv --submission p/submission.csv", "evaluate m p --report p/r.html"):
        assert run(line).exit_code == 0
    assert vk.open_dataset("p").samples == before


def test_saving_over_a_folder_keeps_the_users_files(model):
    Path("own/model-20240131.onnx").write_text("mine")
    Path("own/.notes.partial").write_text("mine")
    before = {path: path.read_bytes() for path in Path("own").iterdir()}
    for _ in range(2):
        model.save("own", overwrite=True)
    assert {path: path.read_bytes() for path in before} == before


def test_saving_over_a_run_removes_its_outdated_report(model, photos, weights):
    vk.Trainer(weights=weights, quality="fast", out="run").fit(photos)
    assert_refused("evaluate m p --report run/report.html")
    model.save("run", overwrite=True)
    assert not Path("run/report.html").exists()


def test_a_timm_export_replaces_only_an_earlier_one(model, cache):
    tuned = vk.Trainer(model="test_resnet", weights=None, preset="squash:32", steps=1).fit("p")
    tuned.export("timm", format="timm")
    shutil.rmtree(cache / "receipts")
    tuned.export("timm", format="timm", overwrite=True)
    assert json.loads(Path("timm/config.json").read_text())["label_names"] == ["cat", "dog"]
    Path("timm/model.safetensors").write_text("mine")
    with pytest.raises(StorageError, match=r"model\.safetensors exists"):
        tuned.export("timm", format="timm", overwrite=True)


@pytest.mark.parametrize("classes", [["<5mm", ">5mm"], ["A", "a"], ["_unfamiliar", "x"]])
def test_sorting_gives_each_class_a_folder(classes, model):
    replace(model, card=replace(model.card, classes=classes), familiarity=None).save("renamed")
    run("predict renamed p --sort-into sorted")
    folders = {folder.name.lower(): sorted(os.listdir(folder)) for folder in Path("sorted").iterdir()}  # noqa: PTH208
    assert sorted(folders.values()) == [["0.jpg", "1.jpg"], ["20.jpg", "21.jpg"]]
    assert "_unfamiliar" not in folders


@given(st.sets(st.text("aA<>_ (2)", max_size=5), max_size=12))
def test_class_folders_differ_and_ignore_the_classes_order(classes):
    folders = folder_names(sorted(classes))
    assert len({folder.lower() for folder in folders.values()}) == len(classes)
    assert all(folder_name(folder) == folder for folder in folders.values())
    assert folder_names(sorted(classes, reverse=True)) == folders


@pytest.mark.parametrize(("refusals", "expected"), [(3, "new"), (99, "old")])
def test_a_rename_is_tried_again_for_a_while(refusals, expected, tmp_path, monkeypatch):
    """A mock stands in for Windows' virus scanner."""
    path, real, pauses = files.write_file(tmp_path / "file", "old"), Path.replace, []

    def held(source, target):
        if len(pauses) < refusals:
            raise PermissionError(13, "Access is denied")
        return real(source, target)

    monkeypatch.setattr(Path, "replace", held)
    monkeypatch.setattr(files.time, "sleep", pauses.append)
    try:
        files.write_file(path, "new")
    except StorageError as error:
        assert expected == "old" and "Access is denied" in str(error)
    assert [each.read_text() for each in tmp_path.iterdir()] == [expected]
