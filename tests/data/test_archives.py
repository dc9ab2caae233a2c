import contextlib
import zipfile

import pytest
from data_files import encoded, labels_of, scene
from hypothesis import given
from hypothesis import strategies as st

from visionkit.data import archives
from visionkit.data.opening import open_dataset
from visionkit.errors import DataError, VisionkitError

PICTURE = encoded(scene(0, (8, 8)))


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("wrapper", ["", "pets/", "pets\\"])
@pytest.mark.parametrize(
    "files",
    [
        {"cat/1.jpg": PICTURE, "dog/1.jpg": PICTURE},
        {"cat.1.jpg": PICTURE, "dog.1.jpg": PICTURE},
        {"train/cat/1.jpg": PICTURE, "val/dog/1.jpg": PICTURE},
        {"image/a.jpg": PICTURE, "image/b.jpg": PICTURE, "labels.csv": "id,label\na,cat\nb,dog"},
    ],
)
def test_a_zip_reads_as_its_folder(tmp_path, wrapper, files):
    files = {wrapper + name: content for name, content in files.items()} | {"__MACOSX/._a.jpg": ""}
    data = open_dataset(zipped(tmp_path / "a.zip", files))
    assert data.class_counts == {"cat": 1, "dog": 1}
    assert data.read(0).size == (8, 8)


def test_a_label_file_inside_a_zip_can_be_named(tmp_path):
    zipped(tmp_path / "a.zip", {"w/1.jpg": PICTURE, "w/a.csv": "1.jpg,x", "w/b.csv": "1.jpg,y"})
    assert open_dataset(tmp_path / "a.zip/b.csv").classes == open_dataset(tmp_path / "a.zip/w/b.csv").classes == ["y"]


def test_encoding_covers_the_names(tmp_path):
    path = zipped(tmp_path / "a.zip", {"QQQQ/1.jpg": PICTURE, "dog/1.jpg": PICTURE})
    path.write_bytes(path.read_bytes().replace(b"QQQQ", "小狗".encode("gbk")))
    with pytest.raises(DataError, match="encoding="):
        open_dataset(path)
    assert open_dataset(path, encoding="gbk").classes == ["dog", "小狗"]


def test_a_changed_zip_is_unpacked_again_and_stays_inside_the_cache(tmp_path, cache):
    for label in ("cat", "dog"):
        path = zipped(tmp_path / "a.zip", {f"{label}.1.jpg": PICTURE, "../../out.jpg": PICTURE})
        assert labels_of(open_dataset(path)) == {f"{label}.1.jpg": label}
    assert not list(cache.rglob("out.jpg"))


@pytest.mark.parametrize(("limit", "value"), [("MAX_MEMBERS", 1), ("MAX_UNPACKED_BYTES", 99), ("_SMALL_BYTES", 99)])
def test_limits_refuse_before_unpacking(tmp_path, monkeypatch, cache, limit, value):
    monkeypatch.setattr(archives, limit, value)
    with pytest.raises(DataError, match="limit"):
        open_dataset(zipped(tmp_path / "a.zip", {"a.jpg": bytes(2_000_000), "b.jpg": ""}))
    assert not list(cache.rglob("*.jpg"))


@given(at=st.integers(0, 1200), damage=st.binary(max_size=4))
def test_a_damaged_zip_gives_samples_or_an_error(tmp_path, at, damage):
    path = zipped(tmp_path / "a.zip", {"cat/1.jpg": PICTURE, "dog/1.jpg": PICTURE})
    content = path.read_bytes()
    path.write_bytes(content[:at] + damage + content[at + len(damage) :])
    with contextlib.suppress(VisionkitError):
        assert open_dataset(path).samples
