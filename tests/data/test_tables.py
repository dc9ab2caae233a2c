import contextlib
import os
import subprocess
import sys

import openpyxl
import pytest
from data_files import labels_of, problems_of, put, write
from hypothesis import given
from hypothesis import strategies as st

from visionkit.core import label_format
from visionkit.data.formats import cells
from visionkit.data.opening import listed_inputs, open_dataset
from visionkit.errors import DataError, ImageError, VisionkitError

CLEAN = [("007.jpg", "cat"), ("my cat (1).jpg", "cat"), ("b2.jpg", "dog")]


@pytest.fixture
def root(tmp_path):
    put(tmp_path / "Train Images", *(name for name, _ in CLEAN))
    return tmp_path


def opened(root, text, **options):
    return open_dataset(write(root / "labels.csv", text), **options)


def pairs(dataset):
    return [(sample.path.name, sample.label) for sample in dataset.samples]


@pytest.mark.parametrize("suffix", [".jpg", ".JPG", ""])
@pytest.mark.parametrize(
    ("top", "row"),
    [
        ("Image,Class\n", "{name},{label}\n"),
        ("Image;Class\r\n", "{name};{label}\r\n"),
        ("Image\tClass\r", "{name}\t{label}\r"),
        ("图片，类别\n", "{name}，{label}\n"),
        ('"id", "breed"\n', '"{name}" , "{label}"\n\n,\n'),
        (" label , filename \n", " {label} , {name} \n"),
        ("", "{name},{label}\n"),
        ("", "{label};{name}\n"),
        ("", "{index},{name},{label}\n"),
        (",file,label\n", "{index},{name},{label}\n"),
        ("file,label\n", "{index},{name},{label}\n"),
        ("Unnamed: 0,bild,tier\n", "{index},{name},{label}\n"),
        ("Bilddatei,Tier\n", "{name},{label}\n"),
        ("My pets, by me; 2024\n\nImage,Class\n", "{name},{label}\n"),
        ("Pets of 2024,\n", "{name},{label}\n"),
        ("sep=;\nid;weight;CLASS\n", "{name};1,5;{label}\n"),
        ("note,File Name,Category\n", '"a, b\nc",{name},{label}\n'),
        ("image,cat,dog\n", "{name},{cat},{dog}\n"),
        (",id,camera,cat,dog\n", "{index},{name},north,{cat}.0,{dog}.0\n"),
        ("", "{name} {label}\n"),
        ("name label\n", '"{name}"   {label}\r\n'),
        ("# exported today\n", "Train Images\\{name} {label}\n"),
        ("path,label\n", "C:\\Users\\me\\Train Images\\{name},{label}\n"),
    ],
)
def test_every_form_gives_the_same_samples(root, top, row, suffix):
    rows = [
        row.format(index=index, name=name[:-4] + suffix, label=label, cat=+(label == "cat"), dog=+(label == "dog"))
        for index, (name, label) in enumerate(CLEAN)
    ]
    data = opened(root, top + "".join(rows).rstrip("\n"))
    assert (pairs(data), data.problems) == (CLEAN, [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_needs_no_option(root, encoding):
    assert open_dataset(write(root / "a.csv", "图片,类别\n007,猫\nb2,狗", encoding)).classes == ["狗", "猫"]


@pytest.mark.parametrize(("encoding", "label"), [("gbk", "狗"), ("shift_jis", "ねこ"), ("cp1252", "café")])
def test_other_encodings_are_never_guessed(root, encoding, label):
    path = write(root / "a.csv", f"007.jpg,{label}\n", encoding)
    with pytest.raises(DataError, match="encoding="):
        open_dataset(path)
    assert open_dataset(path, encoding=encoding).classes == [label]


def test_an_ascii_locale_gives_the_same_samples(tmp_path):
    path = write(put(tmp_path, "图/猫1.jpg") / "a.csv", "图/猫1.jpg,猫")
    code = "import sys, visionkit; print(ascii(visionkit.open_dataset(sys.argv[1]).class_counts))"
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    output = subprocess.check_output([sys.executable, "-c", code, path], env=os.environ | locale, text=True)
    assert output.strip() == ascii({"猫": 1})


def test_a_workbook_reads_as_it_is_shown(root):
    book = openpyxl.Workbook()
    for row in [["Pets"], [], ["id", "label"], [7, 1.0], ["b2", "NA"]]:
        book.active.append(row)
    book.active["A4"].number_format = "000"
    book.create_sheet("Empty")
    book.save(root / "a.xlsx")
    assert pairs(open_dataset(root / "a.xlsx")) == [("007.jpg", "1"), ("b2.jpg", "NA")]
    book.create_sheet("Other").append(["b2", "x"])
    book.save(root / "a.xlsx")
    with pytest.raises(DataError, match=r"Sheet, Other.*sheet="):
        open_dataset(root / "a.xlsx")
    assert open_dataset(root / "a.xlsx", sheet="Other").classes == ["x"]


def test_cells_stay_text(tmp_path):
    labels = ["01", "1", "NA", "None", "photo", "-1", ""]
    put(tmp_path, *(f"{number}.jpg" for number in range(7)))
    data = opened(tmp_path, "".join(f"{number},{label}\n" for number, label in enumerate(labels)))
    assert [sample.label for sample in data.samples] == labels[:-1]
    assert problems_of(data) == [("6", "unlabelled", 7)]


def test_numbers_that_are_also_file_names_confuse_nothing(tmp_path):
    put(tmp_path, "0.jpg", "1.jpg", "2.jpg")
    for text in ("2,0\n1,1\n0,1", ",id,label\n0,2,0\n1,1,1\n2,0,1", "Title\nid,0,1\n2,1,0\n1,0,1\n0,0,1"):
        assert labels_of(opened(tmp_path, text)) == {"2": "0", "1": "1", "0": "1"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,label,class\n007,a,b", "'label', 'class'.*label_column="),
        ("image,colour,shape\n007,a,b", "'colour', 'shape'.*label_column="),
        ("image,mask,label\n007.jpg,b2.jpg,a", "'image', 'mask'.*picture_column="),
        ("007.jpg 1 2\nb2.jpg 2 1", "'2', '3'.*label_column="),
        ("image,label\n007,a\nb2,cat, black", "row 3.*more cells"),
        ('image,label,note\n007.jpg,a,"oops\nb2.jpg,b,x\n', "row 2.*never closed"),
        ("image,label\nx.jpg,a\ny.jpg,b\nb2.jpg,c", r"2 of its 3 .*Tried .*x\.jpg.*images="),
        ("image,label\n", "No pictures"),
    ],
)
def test_what_is_unclear_is_an_error_with_the_way_out(root, text, message):
    with pytest.raises(DataError, match=message):
        opened(root, text)


def test_columns_can_be_chosen(root):
    text = "a,b,label,class,camera,split\n007.jpg,b2.jpg,x,y,north,Valid"
    (sample,) = opened(root, text, picture_column="B", label_column="4", group="camera").samples
    assert (sample.name, sample.label, sample.group, sample.split) == ("b2.jpg", "y", "north", "val")
    with pytest.raises(DataError, match="Did you mean 'camera'"):
        opened(root, text, picture_column="a", group="camra")


@pytest.mark.parametrize("header", ["", "id,label\n"])
@pytest.mark.parametrize("suffix", ["", ".jpg"])
def test_a_missing_first_row_is_reported(root, header, suffix):
    data = opened(root, f"{header}006{suffix},bird\n007{suffix},cat\nb2{suffix},dog")
    assert problems_of(data) == [(f"006{suffix}", "missing", 2 if header else 1)]


def test_another_suffix_is_suggested_and_never_taken(root):
    (problem,) = opened(root, "007.jpg,cat\nb2.png,dog").problems
    assert str(problem) == 'labels.csv, row 2: "b2.png" does not exist. Did you mean "b2.jpg"?'


def test_a_file_listed_twice(root):
    data = opened(root, "007.jpg,cat\nb2.jpg,dog\n007,dog\nb2.jpg,dog")
    assert pairs(data) == [("b2.jpg", "dog")]
    assert problems_of(data) == [("007.jpg", "conflict", 1), ("007", "conflict", 3), ("b2.jpg", "repeated", 4)]


def test_accents_match_and_two_fitting_files_are_both_named(tmp_path):
    put(tmp_path, "cafe\u0301.jpg", "a.jpg", "a.png", "b.jpg")
    data = opened(tmp_path, "id,label\ncaf\u00e9,x\na,y\nb,y")
    assert len(data) == 2
    assert "a.jpg or " in data.problems[0].reason
    assert "a.png" in data.problems[0].reason


def test_several_fitting_folders_need_images(root, monkeypatch):
    put(root / "Small", *(name for name, _ in CLEAN))
    with pytest.raises(DataError, match=r"Small.*Train Images.*images="):
        opened(root, "007.jpg,cat")
    assert opened(root, "007.jpg,cat", images="Small").samples[0].path == root / "Small/007.jpg"
    monkeypatch.chdir(root / "Small")
    assert open_dataset("../labels.csv", images="../Small").samples[0].path.is_absolute()


def test_a_label_file_in_a_folder_beside_the_pictures(root):
    assert pairs(open_dataset(write(root / "lists/a.txt", "007.jpg sea lion"))) == [("007.jpg", "sea lion")]


def test_prediction_gets_every_row_in_order(root):
    rows = listed_inputs(write(root / "a.csv", "Image,a,b\nb2.jpg,1,x\nx.jpg,2,y\ny.jpg,,\nz.jpg,,\nb2.jpg,3,z"))
    assert [name for name, _ in rows] == ["b2.jpg", "x.jpg", "y.jpg", "z.jpg", "b2.jpg"]
    assert [isinstance(found, ImageError) for _, found in rows] == [False, True, True, True, False]
    assert "row 3" in str(rows[1][1])


@pytest.mark.parametrize(
    ("module", "limit"), [(label_format, "MAX_LABEL_FILE_BYTES"), (cells, "MAX_ROWS"), (cells, "MAX_COLUMNS")]
)
def test_limits(root, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(DataError, match="limit"):
        opened(root, "007.jpg,cat\nb2.jpg,dog\n")


PIECES = [*",;\t \n\n\r\"'/\\.01#=²", "007", "b2.jpg", "..", "id", "label", "split", "train", "12345", "C:"]
NEAR_TABLES = st.lists(st.sampled_from(PIECES), max_size=25).map(lambda pieces: "".join(pieces).encode())


@pytest.mark.parametrize("format", [None, "list", "table", "display-digits"])
@given(content=st.binary(max_size=60) | NEAR_TABLES, suffix=st.sampled_from([".csv", ".txt", ".txt", ".xlsx"]))
def test_any_bytes_give_samples_or_an_error(root, format, content, suffix):
    path = root / f"any{suffix}"
    path.write_bytes(content)
    for source in (path, root):
        with contextlib.suppress(VisionkitError):
            assert all(sample.path.is_file() for sample in open_dataset(source, format=format).samples)
