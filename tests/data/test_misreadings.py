"""Inputs that were once read wrongly, or refused for the wrong cause."""

import hashlib
import shutil
import struct
import sys

import numpy as np
import pytest
from data_files import encoded, labels_of, problems_of, put, scene, write
from PIL import Image, ImageCms

from visionkit.base import threads
from visionkit.data import archives, digests
from visionkit.data.decode import load_image
from visionkit.data.opening import open_dataset
from visionkit.errors import DataError, ImageError


def deep(count, white):
    return [np.asarray(scene(n, (32, 32)).convert("L"), np.uint16) * (white // 255) for n in range(count)]


def test_outliers_do_not_set_the_white_level():
    pictures = deep(6, 4095)
    for picture in pictures:
        picture[3, 4], picture[9, 9], picture[:, 20], picture[5:7, 5:7] = 65535, 30000, 65535, 4095
    assert open_dataset(pictures).decoding.white_level == 4095
    assert open_dataset([*pictures, *deep(1, 65535)]).decoding.white_level == 4095
    assert open_dataset([*pictures, *deep(6, 65535)]).decoding.white_level is None


def test_a_colour_profile_is_applied():
    # sRGB's profile with red and blue exchanged.
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    for colour in ((220, 30, 30), (220, 30, 30, 255)):
        red = Image.new("RGBA"[: len(colour)], (8, 8), colour)
        assert load_image(encoded(red, "PNG", icc_profile=profile)).getpixel((0, 0)) == pytest.approx(
            (30, 30, 220), abs=3
        )
        assert load_image(encoded(red, "PNG", icc_profile=b"damaged")).getpixel((0, 0)) == (220, 30, 30)


def test_refusals_of_sound_pictures_name_the_cause(monkeypatch):
    tiff = encoded(scene(0), "TIFF", compression="tiff_lzw")
    three, thirteen = (struct.pack("<HHIH", 277, 3, 1, bands) for bands in (3, 13))
    with pytest.raises(ImageError, match="has 13 bands"):
        load_image(tiff.replace(three, thirteen))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(ImageError, match="limit of 200 pixels"):
        load_image(tiff)
    monkeypatch.setitem(sys.modules, "pillow_heif.as_plugin", None)
    with pytest.raises(ImageError, match="pip install pillow-heif"):
        load_image(b"\0\0\0\x18ftypheic" + bytes(40))
    with pytest.raises(ImageError, match="not a picture"):
        load_image(b"\0\0\0\x18ftypisom" + bytes(40))


@pytest.mark.parametrize(("name", "kind"), [("a.parquet", "a .parquet file"), ("a.mp4", "a video")])
def test_other_files_are_called_what_they_are(tmp_path, name, kind):
    with pytest.raises(DataError, match=kind):
        open_dataset(write(tmp_path / name, "\0\0"))


def test_a_label_file_that_cannot_be_read_is_never_passed_over(tmp_path, capsys):
    write(put(tmp_path / "a/train", "east_1.jpg", "west_1.jpg") / "metadata.jsonl", '{"file_name": "east_1.jpg"}')
    with pytest.raises(DataError, match=r"metadata\.jsonl"):
        open_dataset(tmp_path / "a")
    assert open_dataset(tmp_path / "a", format="file-names").classes == ["east", "west"]
    write(put(tmp_path / "b", "cat/1.jpg", "dog/1.jpg") / "labels.xls", "")
    assert open_dataset(tmp_path / "b").classes == ["cat", "dog"]
    assert "labels.xls" in capsys.readouterr().err


@pytest.mark.parametrize(
    "extra",
    [
        "cat/a_mask.png",
        "cat/a-seg.png",
        "cat/masks/a.png",
        "set/cat/a.jpg set/dog/a.jpg",
        "unlabeled/a.jpg",
        "images/a.jpg",
    ],
)
def test_pictures_that_are_no_examples_are_named_and_left_out(tmp_path, extra):
    data = open_dataset(put(tmp_path, "cat/a.jpg", "cat/b_mask.jpg", "dog/a.jpg", *extra.split()))
    assert list(labels_of(data)) == ["cat/a.jpg", "cat/b_mask.jpg", "dog/a.jpg"]
    assert [name for name, *_ in problems_of(data)] == extra.split()


def test_a_folder_that_only_holds_the_pictures_is_no_class(tmp_path):
    assert open_dataset(put(tmp_path / "a", "JPEGImages/1.jpg")).classes == []
    assert open_dataset(put(tmp_path / "b", "images/cat/1.jpg", "images/dog/1.jpg")).classes == ["cat", "dog"]


def test_a_spreadsheets_whole_numbers_are_one_class(tmp_path):
    path = write(put(tmp_path, "a.jpg", "b.jpg", "c.jpg", "d.jpg") / "t.csv", "a.jpg,1\nb.jpg,1.0\nc.jpg,01\nd.jpg,1.5")
    assert open_dataset(path).class_counts == {"01": 1, "1": 2, "1.5": 1}


def test_label_studios_names_are_found(tmp_path):
    put(tmp_path, "images/bark (0).jpg", "images/bark 1.jpg")
    rows = "1,sick,/data/upload/3/5c8a9500-bark_0.jpg\n2,well,/data/local-files/?d=images/bark%201.jpg"
    data = open_dataset(write(tmp_path / "export.csv", "id,choice,image\n" + rows))
    assert [(each.path.name, each.label) for each in data.samples] == [("bark (0).jpg", "sick"), ("bark 1.jpg", "well")]
    assert open_dataset(tmp_path).classes == ["sick", "well"]


def test_an_unpacked_zip_survives_a_rename_that_fails(tmp_path, monkeypatch):
    def held(*_):
        raise PermissionError

    monkeypatch.setattr(archives, "rename", held)
    archive = shutil.make_archive(tmp_path / "set", "zip", put(tmp_path / "set", "held/1.jpg", "open/1.jpg"))
    assert open_dataset(archive).readable().class_counts == {"held": 1, "open": 1}


def test_a_file_is_hashed_once_until_it_changes(tmp_path, monkeypatch):
    data = open_dataset(put(tmp_path, "a/1.jpg", "a/2.jpg", "b/1.jpg", "b/2.jpg"))
    hashed, usual = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *given: hashed.append(given) or usual(*given))
    monkeypatch.setattr(digests.time, "time_ns", lambda: 2**63)
    for part in data.split(0.5):
        part.readable()
    assert len(hashed) == 4
    (tmp_path / "a/1.jpg").write_bytes(b"other")
    assert len(data.readable()) == 3


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, files, cores):
    for name, text in files.items():
        write(tmp_path / name, text)
    monkeypatch.setattr(threads, "_CGROUP", tmp_path)
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: range(8), raising=False)
    assert threads.core_count() == cores
