import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import visionkit as vk
from visionkit import transforms as T
from visionkit.cli import main
from visionkit.data import rows as rows_module
from visionkit.data.cache import cache_size
from visionkit.data.reading import read_pictures
from visionkit.data.rows import Rows, as_bytes


def pixels_of(source, preset=None):
    pictures = read_pictures(vk.open_dataset(source), preset or T.squash(16))
    return pictures.pixels(range(len(pictures)))


@pytest.fixture
def decoded(monkeypatch):
    names, read = [], vk.ImageDataset.read
    monkeypatch.setattr(vk.ImageDataset, "read", lambda self, at, **how: names.append(at) or read(self, at, **how))
    return names


def test_a_picture_is_decoded_once_for_each_preset(photos, decoded):
    first = pixels_of(photos)
    assert np.array_equal(pixels_of(photos, T.squash(16) + T.mirror() + T.imagenet()), first)
    assert len(decoded) == 40
    assert not np.array_equal(pixels_of(photos, T.crop(16)), first)


def test_a_swapped_picture_of_equal_size_and_date_is_seen(tmp_path):
    path = tmp_path / "a.bmp"
    for colour in (10, 200):
        Image.new("L", (8, 8), colour).save(path)
        os.utime(path, (0, 0))
        assert (pixels_of([path]) == colour).all()


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-40], lambda b: b[:9000] + b"?" * 50 + b[9050:]])
def test_a_damaged_entry_is_computed_again(photos, cache, damage):
    right = pixels_of(photos)
    (shard,) = cache.rglob("*.npz")
    shard.write_bytes(damage(shard.read_bytes()))
    assert np.array_equal(pixels_of(photos), right)


def test_a_cache_that_cannot_be_written_changes_nothing(photos, tmp_path, monkeypatch, capsys):
    right = pixels_of(photos)
    (tmp_path / "file").touch()
    monkeypatch.setenv("VISIONKIT_CACHE", str(tmp_path / "file" / "cache"))
    assert np.array_equal(pixels_of(photos), right)
    assert "without the cache" in capsys.readouterr().err


def test_a_full_disk_leaves_no_half_entry(photos, cache, monkeypatch):
    def fill(file, **arrays):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", fill)
    assert len(pixels_of(photos)) == 40
    assert cache_size() == 0


def test_runs_can_share_a_cache(photos):
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(pixels_of, [photos] * 4)
    assert all(np.array_equal(first, other) for other in [*others, pixels_of(photos)])


def test_a_picture_deleted_after_listing_is_reported(photos, tmp_path):
    data = vk.open_dataset(shutil.copytree(photos, tmp_path / "photos"))
    data.samples[3].path.unlink()
    assert [problem.name for problem in data.readable().problems] == [data.samples[3].name]


def test_the_cache_keeps_to_its_cap_and_clears_only_its_own(photos, cache, tmp_path, monkeypatch):
    monkeypatch.setenv("VISIONKIT_CACHE_GB", "0.0002")
    for side in range(16, 22):
        pixels_of(photos, T.squash(side))
    assert 0 < cache_size() <= 200_000
    vk.open_dataset(shutil.make_archive(tmp_path / "photos", "zip", photos))
    (cache / "archives" / "mine.txt").touch()
    assert " 0 MB" in CliRunner().invoke(main, ["cache", "--clear"]).output
    assert [path.name for path in cache.rglob("*") if path.is_file()] == ["mine.txt"]


@given(st.lists(st.integers(0, 49), max_size=30))
def test_rows_on_disk_are_the_rows_put(indices):
    values = np.zeros(50, [("a", np.int32), ("b", np.float16, (2, 3))])
    values["b"] = np.arange(300).reshape(50, 2, 3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rows_module, "MEMORY_BUDGET", 0)
        patch.setattr(rows_module, "_MAPPED_AT_ONCE", 100)
        rows = Rows(50, values.dtype)
        rows.put(range(49, -1, -1), as_bytes(values)[::-1])
        assert np.array_equal(rows.take("b", indices), values["b"][indices])
