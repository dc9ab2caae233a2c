import json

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
        ('{"format": 2}', "Upgrade"),
        ('{"format": 1, "decisions": [{"name": "a", "action": "burn"}]}', "keep, drop or relabel"),
        ('{"format": 1, "decisions": [{"name": "a", "action": "relabel"}]}', "new label"),
    ],
)
def test_a_damaged_file_is_an_error(tmp_path, text, message):
    write(put(tmp_path, "cat/1.jpg") / DECISIONS_FILE, text)
    with pytest.raises(DataError, match=message):
        open_dataset(tmp_path)
