import pickle
import shutil

import click
import numpy as np
import pytest
from click.testing import CliRunner
from data_files import encoded, put, scene
from PIL import Image

from visionkit.cli.dataset_options import dataset_options
from visionkit.data.decode import Decoding
from visionkit.data.opening import open_dataset
from visionkit.errors import DataError


@pytest.fixture
def root(tmp_path):
    return put(tmp_path, *(f"{label}/{number}.jpg" for label in "01" for number in range(5)))


def test_a_plain_data_loader_collates_it_and_it_can_be_sent_to_workers(root):
    from torch.utils.data import DataLoader

    pictures, targets = next(iter(DataLoader(pickle.loads(pickle.dumps(open_dataset(root))), batch_size=10)))
    assert pictures.shape == (10, 12, 16, 3)
    assert targets.tolist() == [0] * 5 + [1] * 5


def test_own_loader_and_transforms(root):
    data = open_dataset(
        root, loader=lambda path: Image.open(path).rotate(90, expand=True), transform=np.shape, target_transform=str
    )
    assert data[9] == ((16, 12, 3), "1")
    assert data.with_transform(lambda image: image.mode)[0] == ("RGB", "0")


def test_class_order_and_names(root):
    assert open_dataset(root, classes=["1", "0"])[0][1] == 1
    assert open_dataset(root, names=["other", "balcony"]).classes == ["other", "balcony"]
    data = open_dataset(root, names={0: "other", 1: "balcony"}, classes=["balcony", "other"])
    assert (data.samples[0].label, data.labels[0]) == ("other", 1)
    for options, message in [
        ({"classes": ["0"]}, "lacks: 1"),
        ({"classes": ["0", "1", "0"]}, "twice"),
        ({"names": ["other"]}, "no name for the labels 1"),
    ]:
        with pytest.raises(DataError, match=message):
            open_dataset(root, **options)


def test_pictures_in_memory_and_lists_of_paths(root):
    pixels = np.stack([scene(seed) for seed in range(3)])
    data = open_dataset(pixels, labels=np.array([10, 2, 10]), group=["a", "b", "a"])
    assert (data.class_counts, data.samples[2].group) == ({"2": 1, "10": 2}, "a")
    assert (data[1][0] == pixels[1]).all()
    assert open_dataset(sorted(root.glob("0/*"))).labels.tolist() == [-1] * 5
    with pytest.raises(DataError, match="2 values for 3 pictures"):
        open_dataset(pixels, labels=[1, 2])


def test_unreadable_files_and_conflicts_are_left_out_and_listed(root):
    (root / "0/0.jpg").write_bytes(b"<html>")
    shutil.copy(root / "0/1.jpg", root / "1/copy.jpg")
    data = open_dataset(root).readable()
    assert {problem.name: problem.kind for problem in data.problems} == {
        "0/0.jpg": "unreadable",
        "0/1.jpg": "conflict",
        "1/copy.jpg": "conflict",
    }
    assert repr(data) == "<ImageDataset of 8 pictures; classes: 0 3, 1 5; left out: 1 unreadable, 2 conflict>"


def test_a_split_keeps_copies_and_groups_together():
    originals = [scene(seed) for seed in range(20)]
    copies = [encoded(image.resize((64, 48))) for image in originals]
    groups = [number // 2 for number in range(20)] + [None] * 20
    rest, held = open_dataset(originals + copies, labels=[0, 1] * 20, group=groups).split(0.2)
    sides = [{int(sample.name.split()[1]) % 20 // 2 for sample in side.samples} for side in (rest, held)]
    assert (len(rest), len(held)) == (32, 8)
    assert not sides[0] & sides[1]


def test_nothing_to_hold_out_is_an_error():
    with pytest.raises(DataError, match="Nothing can be held out"):
        open_dataset([scene(0), scene(1)], labels="ab").split(0.5)


def test_a_notebook_shows_names_as_text():
    html = open_dataset([scene(0)], labels=["<b>x</b>"])._repr_html_()
    assert "<img" in html
    assert "<b>x" not in html


def test_command_line_options_reach_open_dataset(root):
    @click.command()
    @click.argument("data")
    @dataset_options
    def command(data, dataset):
        opened = open_dataset(data, **dataset)
        click.echo((opened.classes, opened.decoding.background))

    for names in ("0=no, 1=yes", "no,yes"):
        arguments = [str(root), "--names", names, "--classes", "yes,no", "--background", "red", "--no-decisions"]
        assert CliRunner().invoke(command, arguments).output == "(['yes', 'no'], (255, 0, 0))\n"


def test_only_what_the_user_gave_overrides_another_decoding():
    pictures, base = [np.full((4, 4), 900, np.uint16)], Decoding(background=(0, 0, 0), white_level=4095)
    assert open_dataset(pictures).decoding_over(base) == base
    assert open_dataset(pictures, background="white").decoding_over(base) == Decoding(white_level=4095)
    assert open_dataset(pictures, white_level=255).subset([0]).decoding_over(base).white_level == 255


def test_two_datasets_are_joined(tmp_path):
    old = open_dataset(put(tmp_path / "old", "train/dog/1.jpg", "train/fox/1.jpg", "test/dog/2.jpg"))
    new = open_dataset(put(tmp_path / "new", "cat/1.jpg", "dog/1.jpg"))
    both = old + new
    assert both.class_counts == {"dog": 3, "fox": 1, "cat": 1}
    assert both.splits["train"].labels.tolist() == [0, 1, 2, 0]
    other = open_dataset(put(tmp_path / "other", "cat/1.jpg", "dog/1.jpg"))
    assert len({sample.name for sample in (new + other).samples}) == 4
    for option in ({"background": "black"}, {"tag_separator": ";"}):
        with pytest.raises(DataError, match=next(iter(option))):
            old + open_dataset(tmp_path / "new", **option)


def test_a_band_that_passes_for_transparency_is_mentioned(tmp_path, capsys):
    infrared, cut_out = scene(0), scene(1)
    infrared.putalpha(scene(2).convert("L"))
    cut_out.putalpha(scene(2).convert("1").convert("L"))
    infrared.save(tmp_path / "field.tif")
    cut_out.save(tmp_path / "logo.png")
    for _ in range(2):  # The second time from the cache.
        open_dataset(tmp_path).readable()
        assert "washed out: field.tif. If" in "".join(capsys.readouterr())
