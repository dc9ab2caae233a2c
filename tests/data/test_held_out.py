"""Whatever the layout, a held-out picture is not in the training split."""

import pytest
from data_files import labels_of, problems_of, put, write

from visionkit.data.opening import open_dataset, require_trainable
from visionkit.errors import DataError


def splits_of(dataset):
    return {sample.name: sample.split for sample in dataset.samples}


def table(folder, header, *cells):
    put(folder, *(f"{n}.jpg" for n in range(len(cells))))
    rows = [f"{n}.jpg,{'ab'[n % 2]},{cell}" for n, cell in enumerate(cells)]
    return write(folder / "t.csv", "\n".join([f"image,label,{header}", *rows]))


@pytest.mark.parametrize(
    ("header", "cells", "splits"),
    [
        ("split", "train|test|eval", "train test val"),
        ("Data Split", "TRAIN|hold-out|dev", "train test val"),
        ("Usage", "Training|PublicTest|PrivateTest", "train test test"),
        ("anything", "train|train|Validation", "train train val"),
        ("subset", "||test", "train train test"),
        ("is_valid", "False|True|", "train val train"),
        ("isTest", "0|1|0", "train test train"),
        ("is_training_image", "1|0|1", "train test train"),
        ("holdout", "no|yes|no", "train test train"),
        ("is_train,is_val", "1,0|0,1|0,0", "train val test"),
        ("dataset", "vienna|graz|graz", ""),
        ("vehicle", "train|bus|train", ""),
    ],
)
def test_split_columns(tmp_path, header, cells, splits):
    data = open_dataset(table(tmp_path, header, *cells.split("|")))
    assert [sample.split for sample in data.samples if sample.split] == splits.split()
    assert data.classes == ["a", "b"]


@pytest.mark.parametrize(
    ("header", "cells", "message"),
    [
        ("split", "train|extra", "row 3.*'split' is 'extra'"),
        ("split", "train|", "row 3.*is empty"),
        ("partition", "0|1", "row 2.*'0'"),
        ("stage", "train|later", "'later'"),
        ("is_test", "0|maybe", "'maybe'"),
        ("fold0,fold1", "train,val|val,train", "'fold0', 'fold1'"),
    ],
)
def test_a_split_that_cannot_be_placed_is_named(tmp_path, header, cells, message):
    with pytest.raises(DataError, match=message):
        open_dataset(table(tmp_path, header, *cells.split("|")))


def test_a_split_far_down_the_table_is_seen(tmp_path):
    put(tmp_path, "a.jpg", "b.jpg")
    path = write(tmp_path / "t.csv", "image,label,where\n" + "a.jpg,x,train\n" * 400 + "b.jpg,x,test")
    assert splits_of(open_dataset(path)) == {"a.jpg": "train", "b.jpg": "test"}


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        ("image,train,bus\na.jpg,1,0\nb.jpg,0,1", ["bus", "train"]),
        ("a.jpg,train\nb.jpg,test", ["test", "train"]),
        ("image,is_valid\na.jpg,0\nb.jpg,1", ["0", "1"]),
    ],
)
def test_labels_that_look_like_splits_stay_labels(tmp_path, text, classes):
    data = open_dataset(write(put(tmp_path, "a.jpg", "b.jpg") / "t.csv", text))
    assert (data.classes, data.splits) == (classes, {})


@pytest.mark.parametrize(
    ("train", "held"),
    [
        ("train_aug/{}", "val/{} test/{}"),
        ("train/{} train_extra/{}", "test-2024/{} FinalTest/{}"),
        ("Training/{}", "Testing/{}"),
        ("pets_train/{}", "holdout/{}"),
        ("{}/train", "{}/test {}/valid"),
        ("{}", "{}/test"),
        ("{}", "test/{}"),
        ("{}", "val_final/{}"),
        ("images/{}", "test/{}"),
        ("train/{}", "train/val/{} test/{}"),
        ("train/train/{}", "train/val/{} test/test/{}"),
        ("train/images/{}", "test/images/{}"),
        ("{}_train", "{}_test"),
        ("{}", "test_{}"),
    ],
)
def test_split_folders(tmp_path, train, held):
    train, held = ({f"{way.format(c)}/1.jpg" for way in ways.split() for c in ("cat", "dog")} for ways in (train, held))
    data = open_dataset(put(tmp_path, *train, *held))
    assert set(labels_of(data.splits["train"])) == train
    assert set(labels_of(data)) == train | held
    assert data.classes == ["cat", "dog"]
    assert all(sample.label in sample.name for sample in data.samples)


@pytest.mark.parametrize(
    "folders",
    [
        "train bus",
        "train/steam bus/red",
        "train/2023 train/2024 bus/2023 bus/2024",
        "train_station test_tube",
        "train bus test_tube",
        "train freight_train",
        "valid invalid unsure",
        "valid not_valid",
        "control test",
        "id/valid id/invalid visa/valid",
        "mask no_mask",
    ],
)
def test_classes_that_look_like_splits(tmp_path, folders):
    data = open_dataset(put(tmp_path, *(f"{folder}/1.jpg" for folder in folders.split())))
    assert (set(data.classes), data.splits) == ({folder.partition("/")[0] for folder in folders.split()}, {})
    assert not data.problems


@pytest.mark.parametrize("tops", ["train other", "mine test", "fold1/train fold1/val fold2/train fold2/val"])
def test_folders_that_may_be_splits_or_classes_are_an_error(tmp_path, tops):
    put(tmp_path, *(f"{top}/{name}/1.jpg" for top in tops.split() for name in ("cat", "dog")))
    with pytest.raises(DataError, match="format='class-folders'"):
        open_dataset(tmp_path)
    assert set(open_dataset(tmp_path, format="class-folders").classes) == {t.split("/")[0] for t in tops.split()}


@pytest.mark.parametrize("folder", ["test", "test/images", "test/unknown"])
@pytest.mark.parametrize("train", ["", "train/"])
def test_unlabelled_test_pictures_are_no_class(tmp_path, folder, train):
    data = open_dataset(put(tmp_path, f"{train}cat/1.jpg", f"{train}dog/1.jpg", f"{folder}/1.jpg"))
    assert data.classes == ["cat", "dog"]
    assert labels_of(data.splits["test"]) == {f"{folder}/1.jpg": None}


def test_label_files_with_split_folders(tmp_path):
    one = put(tmp_path / "one", "train/a.jpg", "train/b.jpg", "test/c.jpg")
    write(one / "labels.csv", "train/a.jpg,x\ntrain/b.jpg,y\ntest/c.jpg,x")
    assert splits_of(open_dataset(one)) == {"train/a.jpg": "train", "train/b.jpg": "train", "test/c.jpg": "test"}
    two = put(tmp_path / "two", "Train/x/a.jpg", "Train/y/b.jpg", "Test/c.jpg")
    write(two / "Test.csv", "path,label\nTest/c.jpg,x")
    assert {name: part.class_counts for name, part in open_dataset(two).splits.items()} == {
        "train": {"x": 1, "y": 1},
        "test": {"x": 1, "y": 0},
    }


@pytest.mark.parametrize(
    "files",
    [
        {"test.txt": "cat/2.jpg"},
        {"meta/train.txt": "cat/1\ndog/1", "meta/test.txt": "cat/2"},
        {"train.csv": "cat/1.jpg,cat\ndog/1.jpg,dog", "test.csv": "2.jpg,cat"},
        {"all.csv": "image,label,split\ncat/1.jpg,cat,train\ncat/2.jpg,cat,test"},
        {"splits.csv": "image,set\ncat/1.jpg,train\n2.jpg,test"},
    ],
)
@pytest.mark.parametrize("format", [None, "class-folders"])
def test_files_beside_class_folders_hold_pictures_out(tmp_path, files, format):
    put(tmp_path, "cat/1.jpg", "cat/2.jpg", "dog/1.jpg")
    for name, text in files.items():
        write(tmp_path / name, text)
    data = open_dataset(tmp_path, format=format)
    assert splits_of(data) == {"cat/1.jpg": "train", "cat/2.jpg": "test", "dog/1.jpg": "train"}
    assert data.classes == ["cat", "dog"]


@pytest.mark.parametrize("way", ["", "train/"])
def test_a_class_named_train_beside_a_held_out_folder(tmp_path, way):
    data = open_dataset(put(tmp_path, f"{way}train/1.jpg", f"{way}bus/1.jpg", "val/train/1.jpg", "val/bus/1.jpg"))
    assert [part.class_counts for part in data.splits.values()] == [{"bus": 1, "train": 1}] * 2


def test_a_file_listed_for_training_and_held_out_does_not_train(tmp_path):
    write(put(tmp_path, "a.jpg", "b.jpg") / "train_v2.csv", "a.jpg,x\nb.jpg,y")
    write(tmp_path / "holdout.csv", "b.jpg,y")
    data = open_dataset(tmp_path)
    assert [(each.name, each.split) for each in data.samples] == [("b.jpg", "test"), ("a.jpg", "train")]
    assert problems_of(data) == [("b.jpg", "repeated", 2)]


def test_held_out_classes_take_the_training_spelling_or_are_an_error(tmp_path):
    put(tmp_path, "train/Maple/1.jpg", "train/red_oak/1.jpg", "val/maple/1.jpg", "val/Red Oak/1.jpg")
    assert open_dataset(tmp_path).splits["val"].class_counts == {"Maple": 1, "red_oak": 1}
    with pytest.raises(DataError, match=r"no pictures of 'mapel'.*'Maple'"):
        require_trainable(open_dataset(put(tmp_path, "test/mapel/1.jpg")).splits["train"])


def test_held_out_splits_alone_do_not_train(tmp_path):
    with pytest.raises(DataError, match="only the val and test"):
        require_trainable(open_dataset(put(tmp_path, "val/a/1.jpg", "test/b/1.jpg")))


def test_tr_and_te_are_splits_unless_they_are_classes(tmp_path):
    data = open_dataset(put(tmp_path / "a", "tr/cat/1.jpg", "tr/dog/2.jpg", "te/cat/3.jpg"))
    assert {name: len(part) for name, part in data.splits.items()} == {"train": 2, "test": 1}
    assert data.classes == ["cat", "dog"]
    assert open_dataset(put(tmp_path / "b", "tr/1.jpg", "te/2.jpg")).classes == ["te", "tr"]


def test_our_table_of_answers_gives_no_labels(tmp_path):
    put(tmp_path, "train/cat/1.jpg", "train/dog/2.jpg", "test/3.jpg")
    write(tmp_path / "a.csv", f"path,label,probability,unfamiliar\n{tmp_path}/test/3.jpg,cat,0.9,False")
    assert open_dataset(tmp_path).class_counts == {"cat": 1, "dog": 1}
