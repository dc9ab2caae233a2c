import pytest
from data_files import labels_of, problems_of, put, write

from visionkit.core.label_format import Entry, LabelFormat
from visionkit.data import listing
from visionkit.data.formats import builtin
from visionkit.data.opening import listed_inputs, open_dataset, require_trainable
from visionkit.errors import DataError
from visionkit.plugins.hooks import hookimpl
from visionkit.plugins.registry import Registry


def split_sizes(dataset):
    return {name: len(part) for name, part in dataset.splits.items()}


def test_junk_is_no_class_picture_or_complaint(tmp_path):
    put(tmp_path, "cat/a.jpg", "cat/old/b.JPEG", "dog/c", "cat/._a.jpg", "cat/Thumbs.db", "__MACOSX/cat/a.jpg")
    put(tmp_path, ".ipynb_checkpoints/a.jpg", "dog/.ipynb_checkpoints/a.jpg")
    for name in (".DS_Store", "desktop.ini", "manifest.jsonl", "notes.txt", "empty/notes.doc"):
        write(tmp_path / name, "text")
    data = open_dataset(tmp_path)
    assert labels_of(data) == {"cat/a.jpg": "cat", "cat/old/b.JPEG": "cat", "dog/c": "dog"}
    assert (data.classes, data.problems, data.splits) == (["cat", "dog"], [], {})


@pytest.mark.parametrize("wrapper", ["", "pets/"])
@pytest.mark.parametrize("val", ["val", "valid", "Validation", "val_set"])
def test_split_folders_are_not_classes(tmp_path, wrapper, val):
    put(tmp_path / wrapper, "train/cat/1.jpg", "train/dog/1.jpg", f"{val}/dog/1.jpg", "test/1.jpg")
    data = open_dataset(tmp_path)
    assert data.classes == data.splits["val"].classes == ["cat", "dog"]
    assert split_sizes(data) == {"train": 2, "val": 1, "test": 1}
    assert data.splits["val"].labels.tolist() == [1]
    assert data.splits["test"].labels.tolist() == [-1]


def test_a_class_may_be_named_train(tmp_path):
    assert open_dataset(put(tmp_path, "train/1.jpg", "bus/1.jpg")).classes == ["bus", "train"]


def test_pictures_outside_the_classes_or_splits_are_reported(tmp_path):
    put(tmp_path, "train/cat/1.jpg", "train/dog/1.jpg", "train/loose.jpg", "val/cat/1.jpg", "extra/1.jpg")
    assert problems_of(open_dataset(tmp_path)) == [
        ("extra/1.jpg", "stray", None),
        ("train/loose.jpg", "unlabelled", None),
    ]


def test_links_and_loops_give_each_file_once(tmp_path):
    root = put(tmp_path / "set", "cat/a.jpg", "dog/b.jpg")
    put(tmp_path, "outside/c.jpg")
    links = {"cat/up": root, "cat/top": tmp_path, "cat/again.jpg": "a.jpg", "alias": "dog", "dog/self": "self"}
    try:
        for name, target in (links | {"dog/more": tmp_path / "outside"}).items():
            (root / name).symlink_to(target)
    except OSError:
        pytest.skip("Links need a privilege on Windows.")
    assert labels_of(open_dataset(root)) == {"cat/a.jpg": "cat", "dog/b.jpg": "dog", "dog/more/c.jpg": "dog"}


def test_numbered_classes_stay_text_in_natural_order(tmp_path):
    assert open_dataset(put(tmp_path, "10/a.jpg", "2/a.jpg", "1/a.jpg")).classes == ["1", "2", "10"]


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("cat.12.jpg", "cat"),
        ("pitted_surface_7.jpg", "pitted_surface"),
        ("sea lion (3).png", "sea lion"),
        ("glass12.jpg", "glass"),
        ("猫-1.jpg", "猫"),
        ("picture_frame_1.jpg", "picture_frame"),
        ("IMG_0012.jpg", None),
        ("IMG_20240101_120000.jpg", None),
        ("image12.jpg", None),
        ("12.jpg", None),
    ],
)
def test_labels_in_file_names(tmp_path, name, label):
    assert labels_of(open_dataset(put(tmp_path, name))) == {name: label}


def test_patterns_for_labels_and_groups(tmp_path):
    put(tmp_path, "p1-ok.jpg", "x/p2-bad.jpg", "other.jpg")
    data = open_dataset(tmp_path, pattern=r"-(\w+)\.", group=r"^(p\d)")
    assert [(sample.label, sample.group) for sample in data.samples] == [("ok", "p1"), ("bad", "p2")]
    assert problems_of(data) == [("other.jpg", "unlabelled", None)]
    with pytest.raises(DataError, match="fits no name"):
        open_dataset(tmp_path, pattern="(zebra)")


def test_errors_say_what_was_found_and_what_is_read(tmp_path):
    put(tmp_path, "one/cat/1.jpg", "flat/1.jpg")
    write(tmp_path / "none/notes.doc", "")
    for name, found in {
        "one": "only one class, 'cat'",
        "flat": "1 picture and no labels",
        "none": "No pictures.*notes.doc",
        "flats": "does not exist. Did you mean 'flat'",
        "flat/1.jpg": "is one picture",
    }.items():
        with pytest.raises(DataError, match=f"{found}.*class folders"):
            require_trainable(open_dataset(tmp_path / name))


def test_a_folder_with_label_files_is_read_through_them(tmp_path):
    put(tmp_path, "image/a.jpg", "image/b.jpg", "image/c.jpg")
    write(tmp_path / "train.txt", "a.jpg 0\nb.jpg 1")
    assert labels_of(open_dataset(tmp_path)) == {"a.jpg": "0", "b.jpg": "1"}
    write(tmp_path / "val.txt", "c.jpg 1")
    assert split_sizes(open_dataset(tmp_path)) == {"train": 2, "val": 1}
    write(tmp_path / "other.txt", "c.jpg 0")
    with pytest.raises(DataError, match=r"other\.txt, train\.txt, val\.txt"):
        open_dataset(tmp_path)


def test_folders_that_a_label_file_contradicts_are_not_taken_for_classes(tmp_path):
    put(tmp_path, "part1/a.jpg", "part2/b.jpg")
    table = write(tmp_path / "labels.csv", "id,label\na,cat\nb,dog")
    with pytest.raises(DataError, match="Open the label file"):
        open_dataset(tmp_path)
    assert open_dataset(tmp_path, format="class-folders").classes == ["part1", "part2"]
    assert open_dataset(table).classes == open_dataset(tmp_path, format="table").classes == ["cat", "dog"]


def test_any_folder_is_listed_for_prediction(tmp_path):
    put(tmp_path, "10.jpg", "2.jpg", "train/x/1.jpg", "val/1.jpg")
    write(tmp_path / "labels.csv", "2.jpg,cat")
    assert [name for name, _ in listed_inputs(tmp_path)] == ["2.jpg", "10.jpg", "train/x/1.jpg", "val/1.jpg"]


def test_a_plugin_reads_only_what_no_built_in_can(tmp_path, monkeypatch):
    class Plugin:
        @hookimpl
        def visionkit_label_formats(self):
            entries = [Entry(name="cat/1", label="x")]
            return [LabelFormat(name="greedy", recognises=lambda _: True, read=lambda _: entries)]

    class Point:
        dist, value = None, ""

        def __init__(self, name, plugin):
            self.name, self.load = name, lambda: plugin

    registry = Registry([Point("extra", Plugin()), Point("visionkit", builtin)])
    monkeypatch.setattr(listing, "installed", lambda: registry)
    put(tmp_path, "cat/1.jpg", "dog/1.jpg")
    assert open_dataset(tmp_path).classes == ["cat", "dog"]
    assert open_dataset(tmp_path, format="greedy").classes == ["x"]
    assert open_dataset(write(tmp_path / "a.json", "{}")).samples[0].path == tmp_path / "cat/1.jpg"
