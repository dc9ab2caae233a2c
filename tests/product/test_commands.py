import csv
import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import drawn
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


@pytest.mark.parametrize(
    "line",
    [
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


def test_a_gbk_console_shows_what_it_can_and_a_table_keeps_everything(frozen_model, photos, tmp_path):
    picture = shutil.copy(photos / "cat/0.jpg", tmp_path / "猫🐈.jpg")
    command = [sys.executable, "-m", "visionkit", "predict", frozen_model.save(tmp_path / "model"), picture]
    assert "猫\\U0001f408.jpg,cat" in subprocess.check_output(
        command, env=os.environ | {"PYTHONIOENCODING": "gbk"}
    ).decode("gbk")
    assert "猫🐈.jpg,cat" in frozen_model.predict(picture).to_csv(tmp_path / "a.csv").read_text("utf-8-sig")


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
