import csv
import json
import os
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import drawn
import numpy as np
import pytest
from click.testing import CliRunner

import visionkit as vk
from visionkit.cli import COMMANDS, main
from visionkit.data.demo_digits import draw_digits

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(*arguments):
    return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)


def test_the_whole_job(photos, hub, tmp_path):
    model = tmp_path / "model"
    assert "Accuracy 100.0%" in run("train", photos, "--out", model, "--quality", "fast").stdout
    assert (model / "report.html").exists()
    scores = json.loads(run("evaluate", model, photos, "--json").stdout)
    assert (scores["accuracy"], scores["count"]) == (1, 40)
    answered = run(
        "predict", model, photos / "dog/20.jpg", "gone.jpg", photos / "cat", "--sort-into", tmp_path / "sorted"
    )
    assert [row["label"] for row in csv.DictReader(answered.stdout.splitlines())] == ["dog", "", *["cat"] * 20]
    assert len(list(tmp_path.glob("sorted/*/*.jpg"))) == 21
    assert "agrees with predict" in run("export", model, tmp_path / "model.onnx").stderr
    assert "exists" in run("export", model, tmp_path / "model.onnx").stderr


def test_the_whole_job_with_tags(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, rows = np.random.default_rng(0), ["image,tags"]
    for number in range(48):
        tags = [[], ["cat"], ["dog"], ["cat", "dog"]][number % 4]
        picture = drawn.ground(rng, (72, 56))
        for tag in tags:
            # In varied places, or the pictures with both tags would be shots of one scene.
            left, top = int(rng.integers(0, 14)) + 36 * (tag == "dog"), int(rng.integers(0, 26))
            picture.paste(drawn.COLOURS[tag], (left, top, left + 22, top + 30))
        picture.save(f"{number}.png")
        rows.append(f"{number}.png,{';'.join(tags)}")
    Path("tags.csv").write_text("\n".join(rows))
    trained = run("train", "tags.csv", "--out", "model", "--quality", "fast", "--recall", "dog=0.9")
    assert float(trained.stdout.removeprefix("Macro F1 ").split()[0]) > 0.95
    assert "visionkit predict model NEW_PICTURES" in Path("model/report.html").read_text("utf-8")
    scores = json.loads(run("evaluate", "model", "tags.csv", "--json").stdout)
    assert (scores["mean_average_precision"], [each["kind"] for each in scores["cautions"]]) == (1, ["overlap"])
    answered = run("predict", "model", "0.png", "3.png").stdout
    assert [row["label"] for row in csv.DictReader(answered.splitlines())] == ["", "cat;dog"]
    assert "agrees with predict" in run("export", "model", "model.onnx").stderr
    assert vk.Trainer(quality="fast").cross_validate("tags.csv", folds=2).macro_f1 > 0.9


def test_two_pictures_a_class_get_no_score(hub, tmp_path):
    data = drawn.class_folders(tmp_path / "data", counts={"cat": 2, "dog": 2})
    result = run("train", data, "--out", tmp_path / "model", "--quality", "fast")
    assert "no score can be measured" in result.stdout
    assert "%" not in result.output
    assert "has no score" in (tmp_path / "model/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    "line",
    [
        "train {photos} --out new --recall eel=0.9",
        "train nowhere --out new",
        "train {photos} --out {photos}",
        "train {photos} --out new --epochs 0",
        "evaluate nowhere {photos}",
        "predict {photos} a.jpg",
        "predict {photos} test.csv --csv test.csv",
        "models nothing-like-this",
    ],
)
def test_a_mistake_gets_one_message(line, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run(*(word.format(photos=photos) for word in line.split()))
    assert (result.exit_code, result.stdout, result.stderr.count("Error: ")) == (1, "", 1)
    assert not any(tmp_path.iterdir())


def test_models_are_listed_with_their_licences():
    assert "lenet5" in run("models").stdout
    assert "apache-2.0" in run("models", "mobilenetv3_large_100.ra_in1k").stdout


def test_the_demo_learns_its_digits():
    assert "reads as 20758" in run("demo").stdout


def test_help_the_default_recipe_and_prediction_load_no_torch(photos, hub, tmp_path):
    script = f"""
import sys, visionkit
assert not {{"numpy", "PIL", "pluggy"}} & set(sys.modules)
from visionkit.cli import main
for arguments in [["--help"], *([name, "--help"] for name in {COMMANDS})]:
    main(arguments, standalone_mode=False)
assert "numpy" not in sys.modules
main(["train", sys.argv[1], "--out", "model", "--quality", "fast", "--device", "cpu"], standalone_mode=False)
main(["predict", "model", sys.argv[1]], standalone_mode=False)
print("torch" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script, photos], cwd=tmp_path)
    assert output.split()[-1] == b"False"


def python(*arguments, stdout=subprocess.PIPE, **variables):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, env=os.environ | variables, timeout=120)


def test_redirected_output_and_sorted_folders_are_utf_8_in_any_locale(frozen_model, photos, tmp_path):
    picture = shutil.copy(photos / "cat/0.jpg", tmp_path / "猫🐈.jpg")
    model = replace(frozen_model, card=replace(frozen_model.card, classes=["猫", "狗"]), familiarity=None)
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": "cp1252"}
    line = ["predict", model.save(tmp_path / "model"), picture, "--sort-into", tmp_path / "sorted"]
    assert "猫🐈.jpg,猫," in python("-m", "visionkit", *line, **locale).stdout.decode()
    assert (tmp_path / "sorted/猫/猫🐈.jpg").exists()
    assert "猫🐈.jpg,猫," in model.predict(picture).to_csv(tmp_path / "a.csv").read_text("utf-8-sig")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("line", ["--help", "export --help", "cache"])
def test_output_that_cannot_be_written_gets_one_line(line):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as closed_pipe, Path("/dev/full").open("wb") as full:
        for output, cause in ((closed_pipe, "Broken pipe"), (full, "No space left on device")):
            result = python("-m", "visionkit", *line.split(), stdout=output, PYTHONUNBUFFERED="")
            assert (result.returncode, result.stderr.decode()) == (1, f"Error: Can't write the output: {cause}.\n")


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_child_forked_after_a_prediction_predicts_and_exits(frozen_model, photos, tmp_path):
    script = """
import os, signal, sys, visionkit
from visionkit.classifier import predictor
predictor.core_count = lambda: 3
model = visionkit.load(sys.argv[1])
before = model.predict(sys.argv[2])[0].label
for predicts in (False, True):
    if not os.fork():
        signal.alarm(30)
        sys.exit(predicts and model.predict(sys.argv[2])[0].label != before)
    print(os.wait()[1], flush=True)
"""
    assert python("-c", script, frozen_model.save(tmp_path), photos / "cat/0.jpg").stdout.split() == [b"0", b"0"]


def test_every_public_name_is_there_and_explained():
    assert all(getattr(vk, name).__doc__ for name in vk.__all__)


def displays(folder):
    for side in ("train", "test"):
        drawn_digits = draw_digits(folder / f"drawn-{side}", each=1)
        (folder / side).mkdir()
        for digit in range(10):
            (drawn_digits / f"{digit}/0.png").rename(folder / side / f"{digit}.jpg")
        (folder / side / "labels.txt").write_text("old/a.jpg 01234\nold/b.jpg 56789\n")
    return [folder, 2]


def gala(folder):
    import timm
    from safetensors.torch import save_file

    for side, title in (("train", "Train Images"), ("test", "Test Images")):
        (folder / title).mkdir(parents=True)
        lines = ["Image,Class" if side == "train" else "Image"]
        for number, sample in enumerate(drawn.dataset(counts={"cat": 6, "dog": 3}).samples):
            sample.picture.save(folder / title / f"{side}{number}.jpg")
            lines.append(f"{side}{number}.jpg" + f",{sample.label}" * (side == "train"))
        (folder / f"{side}.csv").write_text("\n".join(lines))
    save_file(timm.create_model("mobilenetv2_100").state_dict(), folder.with_suffix(".safetensors"))
    return [folder, 1, folder.with_suffix(".safetensors")]


@pytest.mark.parametrize(
    ("name", "lay_out", "made"),
    [
        ("grey_pets", lambda folder: [drawn.class_folders(folder), 1], "predictions.png"),
        ("colour_pets", lambda folder: [drawn.class_folders(folder), 8], "pets-run-longer/visionkit.json"),
        ("display_digits", displays, "curves.png"),
        ("gala", gala, "submission.csv"),
    ],
)
def test_an_example_runs(name, lay_out, made, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name, *map(str, lay_out(tmp_path / "data"))])
    runpy.run_path(str(EXAMPLES / f"{name}.py"))
    assert "Validation accuracy" in capsys.readouterr().out
    assert (tmp_path / made).stat().st_size
