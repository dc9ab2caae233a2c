import json
import re
import shutil

import pytest
from data_files import labels_of, put, write

from visionkit.data.decisions import DECISIONS_FILE
from visionkit.data.opening import open_dataset
from visionkit.errors import DataError


def save(folder, *decisions):
    records = [dict(zip(("name", "action", "label"), each, strict=False)) for each in decisions]
    return write(folder / DECISIONS_FILE, json.dumps({"format": 1, "decisions": records}))


def test_a_file_in_the_folder_is_applied_and_mentioned(tmp_path, capsys):
    put(tmp_path, "cat/1.jpg", "cat/2.jpg", "cat/3.jpg", "dog/1.jpg")
    save(tmp_path, ("cat/1.jpg", "keep"), ("cat/2.jpg", "drop"), ("cat/3.jpg", "relabel", "dog"))
    data = open_dataset(tmp_path)
    assert labels_of(data) == {"cat/1.jpg": "cat", "cat/3.jpg": "dog", "dog/1.jpg": "dog"}
    assert data.kept == {"cat/1.jpg"}
    assert "1 dropped, 1 relabelled, 1 kept" in capsys.readouterr().err
    assert open_dataset(tmp_path, decisions=False).class_counts == {"cat": 3, "dog": 1}


def test_another_label_file_in_the_folder_is_left_alone(tmp_path):
    put(tmp_path, "a.jpg", "b.jpg")
    path = save(tmp_path, ("a.jpg", "relabel", "x"))
    assert labels_of(open_dataset(write(tmp_path / "fit.csv", "a.jpg,y\na.jpg,z"))) == {"a.jpg": "x"}
    holdout = write(tmp_path / "holdout.csv", "b.jpg,y")
    assert labels_of(open_dataset(holdout)) == {"b.jpg": "y"}
    with pytest.raises(DataError, match="for other data"):
        open_dataset(holdout, decisions=path)


def test_names_that_two_folders_share_are_decided_only_on_request(tmp_path, capsys):
    put(tmp_path, "fit/1.jpg", "holdout/1.jpg")
    path, table = save(tmp_path, ("1.jpg", "relabel", "x")), write(tmp_path / "a.csv", "1.jpg,y")
    assert open_dataset(table, images="holdout").classes == ["y"]
    assert "not applied" in capsys.readouterr().err
    assert open_dataset(table, images="fit", decisions=path).classes == ["x"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not a decisions file"),
        ("[]", "not a decisions file"),
        ('{"format": 3}', "Upgrade"),
        ('{"format": 1, "decisions": [{"name": "a", "action": "burn"}]}', "keep, drop or relabel"),
        ('{"format": 1, "decisions": [{"name": "a", "action": "relabel"}]}', "new label"),
    ],
)
def test_a_damaged_file_is_an_error(tmp_path, text, message):
    write(put(tmp_path, "cat/1.jpg") / DECISIONS_FILE, text)
    with pytest.raises(DataError, match=message):
        open_dataset(tmp_path)


@pytest.fixture
def splits(tmp_path):
    root = tmp_path / "sp"
    for split in ("train", "test"):
        put(root, f"{split}/cat/1.jpg", f"{split}/cat/2.jpg", f"{split}/dog/1.jpg")
    return root


@pytest.mark.parametrize("named", [False, True])
def test_decisions_about_a_set_apply_to_its_parts(splits, named):
    path = save(splits, ("test/cat/1.jpg", "drop"), ("test/dog/1.jpg", "keep"))
    options = {"decisions": path.rename(splits.parent / "d.json")} if named else {}
    test = open_dataset(splits / "test", **options)
    assert (list(labels_of(test)), test.kept) == (["cat/2.jpg", "dog/1.jpg"], {"dog/1.jpg"})
    assert len(open_dataset(splits / "train", **options)) == 3
    ids = write(splits / "test/ids.csv", "id,label\ncat/1,cat\ncat/2,cat")
    assert list(labels_of(open_dataset(ids, **options))) == ["cat/2"]


def test_decisions_about_a_part_apply_to_it_alone(splits):
    path = save(splits / "train", ("cat/1.jpg", "drop"))
    assert [name for name in labels_of(open_dataset(splits)) if name.endswith("cat/1.jpg")] == ["test/cat/1.jpg"]
    assert len(open_dataset(splits / "test")) == 3
    with pytest.raises(DataError, match="for other data"):
        open_dataset(splits / "test", decisions=path)


def test_decisions_beside_a_zip(splits):
    archive = shutil.make_archive(splits.parent / "zips/sp", "zip", splits)
    save(splits.parent / "zips", ("test/cat/1.jpg", "drop"))
    assert (len(open_dataset(archive)), len(open_dataset(f"{archive}/test"))) == (5, 2)
    _, test = (shutil.make_archive(splits.parent / "zips" / each, "zip", splits / each) for each in ("train", "test"))
    save(splits.parent / "zips", ("cat/1.jpg", "drop"))
    assert len(open_dataset(test)) == 3


@pytest.mark.parametrize("ending", [" (1).json", "(2).json", "-2.json", " copy.json", ".json.txt"])
def test_a_file_that_a_browser_renamed_is_used_or_named(tmp_path, ending):
    put(tmp_path, "cat/1.jpg", "cat/2.jpg", "dog/1.jpg")
    path = save(tmp_path, ("cat/1.jpg", "drop")).rename(tmp_path / f"visionkit-decisions{ending}")
    data = open_dataset(tmp_path)
    assert (len(data), data.decisions_file) == (2, path)
    save(tmp_path, ("cat/2.jpg", "drop"))
    with pytest.raises(DataError, match=re.escape(path.name)):
        open_dataset(tmp_path)
