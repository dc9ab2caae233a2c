"""Every option of open_dataset is obeyed or refused, with every kind of source."""

import inspect
import json
import shutil

import numpy as np
import openpyxl
import pytest
from data_files import put, scene, write

from visionkit.cli.dataset_options import _OPTIONS
from visionkit.data.opening import open_dataset
from visionkit.errors import DataError, SettingsError, VisionkitError

NAMES = ["0/p1-x.jpg", "1/p2-y.jpg"]
SOURCES = ["folders", "zip", "csv", "xlsx", "list"]
TABLES = {"csv", "xlsx"}
# A value that differs from what is detected, and the sources that obey it. All others must refuse it.
OPTIONS = {
    "format": ("unlabelled", {"folders", "zip"}),
    "images": ("../other", TABLES),
    "encoding": ("cp1252", {"csv"}),
    "picture_column": (3, TABLES),
    "label_column": (4, TABLES),
    "tag_separator": (";", set(SOURCES)),
    "sheet": ("second", {"xlsx"}),
    "pattern": (r"-(\w)", {"folders", "zip"}),
    "characters": (1, set()),
    "labels": (["x", "y"], {"list"}),
    "classes": (["1", "0"], set(SOURCES)),
    "names": (["no", "yes"], set(SOURCES)),
    "group": (r"(p\d)", set(SOURCES)),
    "decisions": ("decisions.json", set(SOURCES)),
    "background": ("black", set(SOURCES)),
    "white_level": (4095, set(SOURCES)),
    "loader": (lambda path: scene(0), set(SOURCES)),
    "transform": (lambda image: np.zeros(1), set(SOURCES)),
    "target_transform": (str, set(SOURCES)),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("options")
    for folder in ("folders", "tables", "other"):
        put(root / folder, *NAMES)
    for name, other in zip(NAMES, ("é", "b"), strict=True):
        put(root / "tables", f"{other}.jpg", name)
    shutil.make_archive(root / "set", "zip", root / "folders")
    rows = [["image", "label", "thumb", "kind"], [NAMES[0], "0", "b", "é"], [NAMES[1], "1", "b", "b"]]
    write(root / "tables/t.csv", "\n".join(map(",".join, rows)))
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.create_sheet("second").append(["b", "z"])
    book.save(root / "tables/t.xlsx")
    drop = [{"name": name, "action": "drop"} for name in (NAMES[0], f"folders/{NAMES[0]}")]
    write(root / "decisions.json", json.dumps({"format": 1, "decisions": drop}))
    return root


def facts(source, **options):
    sources = {"zip": "set.zip", "csv": "tables/t.csv", "xlsx": "tables/t.xlsx"}
    if source == "list":
        data = open_dataset([f"folders/{name}" for name in NAMES], **{"labels": "01"} | options)
    else:
        data = open_dataset(sources.get(source, source), **options)
    return data.samples, data.classes, data.decoding, [(picture.tobytes(), target) for picture, target in data]


def test_the_table_has_every_option():
    assert set(OPTIONS) == set(inspect.signature(open_dataset).parameters) - {"source"} >= set(_OPTIONS)


@pytest.mark.parametrize("option", OPTIONS)
def test_an_option_is_obeyed_or_refused(root, monkeypatch, option):
    monkeypatch.chdir(root)
    value, obeying = OPTIONS[option]
    for source in SOURCES:
        if (option, source) == ("encoding", "zip"):
            continue  # These names are ASCII; the tests of archives have others.
        # An encoding shows only in a column with accents.
        usual = {"label_column": "kind"} if (option, source) == ("encoding", "csv") else {}
        if source in obeying:
            assert facts(source, **usual, **{option: value}) != facts(source, **usual), source
        else:
            with pytest.raises(VisionkitError):
                facts(source, **{option: value})


def test_a_refusal_names_the_option_and_the_layout(root):
    with pytest.raises(SettingsError, match=r"sheet=a \(--sheet\) has no use with .*t\.csv, which is read as table"):
        open_dataset(root / "tables/t.csv", sheet="a")
    with pytest.raises(SettingsError, match="number from 1"):
        open_dataset(root / "tables/t.csv", label_column=0)


def test_a_column_option_chooses_the_label_file_over_the_folders(root):
    assert open_dataset(
        write(put(root / "both", *NAMES) / "t.csv", f"{NAMES[0]},0,k").parent, label_column=3
    ).classes == ["k"]


class Frame(list):
    """Like a DataFrame, it gives its headers when iterated."""

    columns = ("image", "label")


def test_what_is_no_list_of_pictures_is_refused(root):
    from torchvision.datasets import ImageFolder

    for source, message in [
        (Frame(Frame.columns), "Give its columns"),
        ([root / "folders/0", root / "folders/1"], "Open one folder"),
        ([root / "tables/t.csv"], "Open one folder"),
        ({"cat": ["a.jpg"]}, "A dict is not"),
        (ImageFolder(root / "folders"), "ImageFolder is not"),
        ([{"image": scene(0), "label": 0}], "is a dict"),
        ([(scene(0), 0)], "is a tuple"),
        (open_dataset(root / "folders"), "is a tuple"),
        (np.asarray(scene(0)), "one picture"),
    ]:
        with pytest.raises(DataError, match=message):
            open_dataset(source)
    with pytest.raises(SettingsError, match="not a dict"):
        open_dataset(["a.jpg"], labels={"a.jpg": "cat"})
