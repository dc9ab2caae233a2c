import pytest
from data_files import put, write

from visionkit.data.opening import open_dataset
from visionkit.errors import DataError


@pytest.fixture
def root(tmp_path):
    put(tmp_path / "crops", *(f"{number}.jpg" for number in range(15)))
    return tmp_path


def reading(dataset):
    return "".join(sample.label for sample in dataset.samples)


@pytest.mark.parametrize("stale", ["D:\\old\\a 1.jpg ", "old_7", "a.jpg,", ""])
def test_the_last_characters_label_the_next_crops(root, stale):
    path = write(root / "a.txt", f"{stale}01234\r\n\r\n{stale}56789 \r\n{stale}00420")
    for source in (path, root):
        data = open_dataset(source)
        assert reading(data) == "012345678900420"
        assert [sample.path.stem for sample in data.samples] == [str(number) for number in range(15)]


def test_any_number_of_characters(root):
    assert reading(open_dataset(write(root / "a.txt", "old.jpg -1.\n" * 5), characters=3)) == "-1." * 5


def test_pairing_happens_before_broken_files_are_dropped(root):
    (root / "crops/1.jpg").write_bytes(b"")
    assert reading(open_dataset(write(root / "a.txt", "x01234\nx56789\nx00420")).readable()) == "02345678900420"


def test_counts_gaps_and_short_lines_are_errors(root):
    with pytest.raises(DataError, match=r"labels 10 crops.*holds 15"):
        open_dataset(write(root / "a.txt", "x.jpg 12345\n" * 2))
    with pytest.raises(DataError, match="row 3"):
        open_dataset(write(root / "a.txt", "x.jpg 12345\n" * 2 + "x.jpg 1234"))
    (root / "crops/6.jpg").rename(root / "crops/15.jpg")
    with pytest.raises(DataError, match="gap, with no crop 6"):
        open_dataset(write(root / "a.txt", "x.jpg 12345\n" * 3))


def test_stale_names_that_exist_need_the_format(root):
    path = write(root / "a.txt", "0.jpg 01234\n1.jpg 56789\n2.jpg 00420")
    with pytest.raises(DataError, match="format='display-digits'"):
        open_dataset(path)
    assert len(open_dataset(path, format="display-digits")) == 15
    assert len(open_dataset(path, format="list")) == 3
