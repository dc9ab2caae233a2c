"""Every option of a command has its own effect. `train` and `collect` have tables of their own."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import click
import drawn
import numpy as np
import openpyxl
import pytest
from click.testing import CliRunner
from PIL import Image

import visionkit as vk
from visionkit.base.files import cache_folder, write_file
from visionkit.cli import COMMANDS, main
from visionkit.core.task import MULTI_LABEL

PICTURES = ["cat/0.jpg", "cat/1.jpg", "dog/20.jpg"]


@pytest.fixture(scope="module")
def files(frozen_model, photos, tmp_path_factory):
    """One small input for each option, which reads differently with the option and without."""
    root = tmp_path_factory.mktemp("options")
    frozen_model.save(root / "m")
    always = replace(frozen_model.card, task=MULTI_LABEL, thresholds={"cat": 0, "dog": 0})
    replace(frozen_model, card=always, validation=None).save(root / "tagger")
    for name in PICTURES:
        for copy in (f"p/{name}", f"decided/{name}", f"far/away/from/{name}", f"named/x-{name.replace('/', '-')}"):
            write_file(root / copy, (photos / name).read_bytes())
    for number, name in enumerate(PICTURES):
        write_file(root / f"display/{number}.jpg", (photos / name).read_bytes())
        write_file(root / f"both/{name[:3]}/{('dog', 'dog', 'cat')[number]}.{number}.jpg", (photos / name).read_bytes())
    write_file(root / "猫.jpg", (photos / PICTURES[0]).read_bytes())
    dropped = json.dumps({"format": 1, "decisions": [{"name": "cat/0.jpg", "action": "drop"}]})
    texts = {
        "d.json": dropped,
        "decided/visionkit-decisions.json": dropped,
        "lists/a/names.csv": "image,label\ncat/0.jpg,cat\ndog/20.jpg,dog\n",
        "columns.csv": "image,label,second,other\np/cat/0.jpg,cat,p/dog/20.jpg,dog\np/cat/1.jpg,cat,p/cat/1.jpg,cat\n",
        "twice.csv": "image,label,second\np/cat/0.jpg,cat,p/cat/0.jpg\np/cat/1.jpg,cat,p/cat/0.jpg\n",
        "groups.csv": "image,day,animal\np/cat/0.jpg,monday,cat\np/dog/20.jpg,friday,dog\n",
        "tags.csv": "image,label\np/cat/0.jpg,cat~dog\np/cat/1.jpg,cat\n",
        "names.dat": "p/cat/0.jpg cat\np/dog/20.jpg dog\n",
        "display/labels.txt": "old/a.jpg 123\n",
    }
    for name, text in texts.items():
        write_file(root / name, text)
    write_file(root / "gbk.csv", "image,label\n猫.jpg,cat\n".encode("gbk"))
    book = openpyxl.Workbook()
    for sheet, names in ((book.active, PICTURES), (book.create_sheet("second"), PICTURES[2:])):
        for row in [("image", "label"), *((f"p/{name}", name[:3]) for name in names)]:
            sheet.append(row)
    book.save(root / "book.xlsx")
    rng = np.random.default_rng(0)
    for folder in ("deep/cat", "clear/cat"):
        (root / folder).mkdir(parents=True)
    Image.fromarray(rng.integers(1100, 4000, (40, 40), dtype=np.uint16)).save(root / "deep/cat/0.png")
    clear = Image.new("RGBA", (40, 40), "white")
    clear.paste((0, 0, 0, 0), (0, 0, 20, 40))
    clear.save(root / "clear/cat/0.png")
    rows = ["image,label,split,day"]
    for number, sample in enumerate(drawn.dataset(counts={"cat": 2}).samples):
        sample.picture.save(root / f"day{number}.png")
        rows.append(f"day{number}.png,cat,{('train', 'test')[number]},monday")
    write_file(root / "days.csv", "\n".join(rows))
    return root


@pytest.fixture(autouse=True)
def in_a_copy(files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "copy"))


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def scores(result):
    return json.loads(result.stdout)


def labels(result):
    return [row["label"] for row in csv.DictReader(result.stdout.splitlines())]


def counts(result):
    found = scores(result)
    counted = found.get("class_counts") or {name: each["support"] for name, each in found["per_class"].items()}
    return {name: count for name, count in counted.items() if count}


def counting(**expected):
    return lambda result: counts(result) == expected


def starts(name, start):
    return lambda result: Path(name).read_bytes().startswith(start)


# Each row: the rest of the command line, the option's value, and what holds with the option and not without it.
DATASET = {
    "--format": ("both", "file-names", counting(cat=1, dog=2)),
    "--images": ("lists/a/names.csv", "far/away/from", counting(cat=1, dog=1)),
    "--encoding": ("gbk.csv", "gbk", counting(cat=1)),
    "--picture-column": ("twice.csv --label-column label", "second", counting(cat=1)),
    "--label-column": ("columns.csv --picture-column image", "other", counting(cat=1, dog=1)),
    "--sheet": ("book.xlsx", "second", counting(dog=1)),
    "--pattern": ("named", "x-([a-z]+)", counting(cat=2, dog=1)),
    "--names": ("p", "cat=dog,dog=cat", counting(cat=1, dog=2)),
    "--decisions": ("p", "d.json", counting(cat=1, dog=1)),
    "--no-decisions": ("decided", "", counting(cat=2, dog=1)),
}


def after(start, rows):
    return {option: (f"{start} {rest}", value, holds) for option, (rest, value, holds) in rows.items()}


def scores_as(picture):
    def holds(result):
        expected = vk.load("m").evaluate(vk.open_dataset([picture()], labels=["cat"]))
        return scores(result)["loss"] == pytest.approx(expected.loss, abs=1e-9)

    return holds


EFFECTS = {
    "cache": {"--clear": ("", "", lambda result: not list(cache_folder().glob("rows/*/*")))},
    "check": after("--json --no-page", DATASET)
    | {
        "--tag-separator": ("tags.csv --json --no-page", "~", counting(cat=2, dog=1)),
        "--json": ("p --no-page", "", counting(cat=2, dog=1)),
        "--page": ("p", "a.html", starts("a.html", b"<!doctype html>")),
        "--no-page": ("p", "", lambda result: not Path("visionkit-check.html").exists()),
        "--weights": (
            "p --json --no-page",
            "weights",
            lambda result: "Wrong labels" not in str(scores(result)["skipped"]),
        ),
        "--group": ("days.csv --json --no-page", "day", lambda result: len(scores(result)["leaks"]) == 1),
        "--classes": ("p --json --no-page", "dog,cat", lambda result: list(counts(result)) == ["dog", "cat"]),
        "--characters": (
            "display/labels.txt --format display-digits --json --no-page",
            "3",
            lambda result: list(counts(result)) == ["1", "2", "3"],
        ),
        "--background": ("clear --json --no-page", "black", lambda result: not scores(result)["blank"]),
        "--white-level": ("deep --json --no-page", "1023", lambda result: len(scores(result)["blank"]) == 1),
    },
    "evaluate": after("m --json", DATASET)
    | {
        "--tag-separator": ("tagger tags.csv --json", "~", counting(cat=2, dog=1)),
        "--json": ("m p", "", counting(cat=2, dog=1)),
        "--group": ("m groups.csv --json", "day", counting(cat=1, dog=1)),
        "--classes": ("m p", "cat,eel", lambda result: "lacks: dog" in result.stderr),
        "--report": ("m p", "a.html", starts("a.html", b"<!doctype html>")),
        "--characters": (
            "m display/labels.txt --format display-digits --json --names 1=cat,2=cat,3=dog",
            "3",
            counting(cat=2, dog=1),
        ),
        "--background": (
            "m clear --json",
            "black",
            scores_as(lambda: vk.load_image("clear/cat/0.png", background=(0, 0, 0))),
        ),
        "--white-level": (
            "m deep --json",
            "4095",
            scores_as(lambda: vk.load_image("deep/cat/0.png", white_level=4095)),
        ),
    },
    "explain": {
        "--out": ("m p/cat/0.jpg --cells 3", "a.png", starts("a.png", b"\x89PNG")),
        "--label": ("m p/cat/0.jpg --cells 3", "dog", lambda result: "speaks for dog" in result.stdout),
        "--cells": (
            "m p/cat/0.jpg",
            "3",
            lambda result: (
                Path("visionkit-explain.png").read_bytes() == vk.load("m").explain("p/cat/0.jpg", cells=3).to_png()
            ),
        ),
    },
    "export": {
        "--format": ("m out.v2", "timm", lambda result: "timm can't hold this model" in result.stderr),
        "--check-on": ("m out.onnx --overwrite", "p", lambda result: "of 3 pictures." in result.stderr),
        "--overwrite": ("m out.onnx", "", lambda result: result.exit_code == 0),
    },
    "predict": {
        "--csv": ("m p", "a.csv", starts("a.csv", b"path,label,")),
        "--submission": ("m p", "a.csv", starts("a.csv", b"Image,Class\r\ncat/0.jpg,cat")),
        "--json": (
            "m p",
            "",
            lambda result: [each["label"] for each in scores(result)["predictions"]] == ["cat", "cat", "dog"],
        ),
        "--tag-separator": ("tagger p", "space", lambda result: labels(result) == ["cat dog"] * 3),
        "--probabilities": ("m p", "", lambda result: "error,p(cat),p(dog)" in result.stdout),
        "--sort-into": ("m p", "sorted", lambda result: len(list(Path("sorted").glob("*/*.jpg"))) == 3),
        "--images": ("m lists/a/names.csv", "far/away/from", lambda result: labels(result) == ["cat", "dog"]),
        "--encoding": ("m gbk.csv", "gbk", lambda result: labels(result) == ["cat"]),
        "--picture-column": ("m columns.csv", "second", lambda result: labels(result) == ["dog", "cat"]),
        "--sheet": ("m book.xlsx p/dog", "second", lambda result: labels(result) == ["dog", "dog"]),
        "--format": ("m names.dat", "list", lambda result: labels(result) == ["cat", "dog"]),
    },
}
BEFORE = {("cache", "--clear"): "check p --no-page", ("export", "--overwrite"): "export m out.onnx"}


@pytest.mark.parametrize("command", sorted(set(COMMANDS) - {"train", "collect"}))
def test_every_option_is_in_a_table(command):
    options = {each.opts[0] for each in main.get_command(None, command).params if isinstance(each, click.Option)}
    assert options == set(EFFECTS.get(command, ()))


def is_true(holds, result):
    try:
        return holds(result)
    except (ValueError, KeyError, OSError):  # The command printed no JSON, or wrote no file.
        return False


@pytest.mark.parametrize(
    ("command", "option"), [(command, option) for command in EFFECTS for option in EFFECTS[command]]
)
def test_an_option_has_its_effect(command, option, weights):
    if option == "--weights":
        shutil.copytree(weights, "weights", ignore=shutil.ignore_patterns("vit*"))
    rest, value, holds = EFFECTS[command][option]
    if line := BEFORE.get((command, option)):
        run(line)
    assert not is_true(holds, run(f"{command} {rest}"))
    Path("visionkit-check.html").unlink(missing_ok=True)
    result = run(f"{command} {rest} {option} {value}")
    assert is_true(holds, result), result.output


@pytest.mark.parametrize(
    "line",
    [
        "check p --no-page --page a.html",
        *(
            f"predict m {source} {option}"
            for source in ("p", "p/cat/0.jpg")
            for option in ("--images p", "--encoding gbk", "--picture-column 1", "--sheet a")
        ),
        "predict m p/cat/0.jpg --format list",
        "predict m p --tag-separator space",
    ],
)
def test_an_option_that_could_have_no_effect_is_refused(line):
    result = run(line)
    assert result.exit_code != 0
    assert line.split()[-2] in result.stderr.splitlines()[-1]
