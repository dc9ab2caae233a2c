"""Several tags for each picture."""

import json

import numpy as np
import pytest
from data_files import problems_of, put, scene, write

import visionkit as vk
from visionkit.core.task import MULTI_LABEL
from visionkit.data.opening import require_trainable
from visionkit.errors import DataError


def in_memory(labels, **options):
    return vk.open_dataset([scene(seed, (16, 12)) for seed in range(len(labels))], labels=labels, **options)


def tags_of(dataset):
    assert dataset.multi_label
    return [sample.labels for sample in dataset.samples]


def test_lists_of_lists():
    data = in_memory([["sun", "sea"], [], "sea", {"sun"}, None])
    assert tags_of(data) == [("sea", "sun"), (), ("sea",), ("sun",)]
    assert [problem.kind for problem in data.problems] == ["unlabelled"]
    assert data.task is MULTI_LABEL
    assert data.labels.tolist() == [[1, 1], [0, 0], [1, 0], [0, 1]]
    assert data.labelled.all()
    assert data.class_counts == {"sea": 2, "sun": 2}
    assert len(data.readable()) == 4


@pytest.mark.parametrize("option", ["classes", "names"])
@pytest.mark.parametrize("kind", [list, np.array])
def test_a_matrix_of_marks(option, kind):
    named = {option: ["sun", "sea"]}
    assert tags_of(in_memory(kind([[1, 1], [0, 0], [0, 1]]), **named)) == [("sea", "sun"), (), ("sea",)]
    assert [sample.label for sample in in_memory(kind([[1, 0], [0, 1]]), **named).samples] == ["sun", "sea"]


def test_a_loader_gives_multi_hot_targets():
    import torch

    _, targets = next(iter(torch.utils.data.DataLoader(in_memory([["a", "b"], ["b"]]), batch_size=2)))
    assert targets.dtype == torch.float32
    assert targets.tolist() == [[1, 1], [0, 1]]


def test_a_split_shares_out_a_rare_tag():
    data = in_memory([["common", "rare"]] * 4 + [["common"]] * 28 + [[]] * 8)
    for seed in range(3):
        assert data.split(0.25, seed=seed)[1].class_counts == {"common": 8, "rare": 1}


def test_training_needs_tags_that_differ():
    require_trainable(in_memory([["a"], []]))
    with pytest.raises(DataError, match="same tags, a, b"):
        require_trainable(in_memory([["a", "b"], ["b", "a"]]))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return put(tmp_path_factory.mktemp("tags"), *(f"{number}.jpg" for number in range(40)))


def table(root, cells, header="label", **options):
    rows = "".join(f'{number}.jpg,"{cell}"\n' for number, cell in enumerate(cells))
    return vk.open_dataset(write(root / "labels.csv", f"image,{header}\n{rows}"), **options)


@pytest.mark.parametrize(
    ("text", "separator"),
    [
        ("image,label\n0.jpg,sun;sea\n1.jpg,\n2.jpg,sea\n3.jpg,sun", None),
        ("image;labels\n0.jpg;sea | sun |\n1.jpg\n2.jpg;sea\n3.jpg;sun", None),
        ('image,label\n0.jpg,"sea, sun"\n1.jpg,\n2.jpg,sea\n3.jpg,sun', None),
        ("image,label\n0.jpg,\"['sea', 'sun']\"\n1.jpg,[]\n2.jpg,['sea']\n3.jpg,['sun']", None),
        ("image,sun,sea\n0.jpg,1,1\n1.jpg,0,0\n2.jpg,0,1\n3.jpg,1,0", None),
        ("0.jpg sea;sun\n1.jpg\n2.jpg sea\n3.jpg sun", None),
        ("image,label\n0.jpg,sea  sun\n1.jpg,\n2.jpg,sea\n3.jpg,sun", " "),
        ("0.jpg sea sun\n1.jpg\n2.jpg sea\n3.jpg sun", "space"),
        ("image,label\n0.jpg,sea,sun\n1.jpg\n2.jpg,sea\n3.jpg,sun", ","),
        ("0.jpg,sea,sun\n1.jpg\n2.jpg,sea\n3.jpg,sun", ","),
        ("image,tag\n0.jpg,sea\n1.jpg,\n2.jpg,sea\n3.jpg,sun\n0.jpg,sun", ";"),
    ],
)
def test_every_form_gives_the_same_tags(root, text, separator):
    data = vk.open_dataset(write(root / "labels.csv", text), tag_separator=separator)
    assert tags_of(data) == [("sea", "sun"), (), ("sea",), ("sun",)]
    assert not data.problems


@pytest.mark.parametrize(
    "cells",
    [
        ["golden retriever", "labrador retriever", "retriever", "pug"],
        ["black/white", "colour"],
        ["a;b", "c"],
        ["Smith, J.", "Jones, K."],
        ["red apple", "red pepper", "green apple", "green pepper", "yellow apple", "yellow pepper"],
        ["0,5", "1,5", "2,5"],
    ],
)
def test_class_names_stay_whole(root, cells):
    data = table(root, [*cells, ""])
    assert [sample.label for sample in data.samples] == cells
    assert [problem.kind for problem in data.problems] == ["unlabelled"]


@pytest.mark.parametrize(
    "cells",
    [
        ["rust scab", "rust", "scab"],
        ["Smith, J.", "Jones, J."],
        ["cat;persian", "cat;siamese", "dog;pug"],
        ["clear road", "clear river", "haze road", "haze river", "clear road river"],
        ["1", "2", "1,2"],
    ],
)
def test_an_ambiguous_cell_names_the_option(root, cells):
    with pytest.raises(DataError, match=r"could be one class or several tags.*tag_separator"):
        table(root, cells)
    assert [sample.label for sample in table(root, cells, tag_separator="none").samples] == cells


def test_a_header_or_the_option_says_that_they_are_tags(root):
    assert tags_of(table(root, ["a;b", "c", ""], "tags")) == [("a", "b"), ("c",), ()]
    assert tags_of(table(root, ["a", "c", ""], tag_separator=";")) == [("a",), ("c",), ()]
    named = table(root, ["0;1", "1"], names=["sun", "sea"], classes=["sea", "sky", "sun"])
    assert named.labels.tolist() == [[1, 0, 1], [1, 0, 0]]


def test_the_names_of_one_hot_columns_stay_whole(root):
    text = 'image,"Smith, J.",red,red car,car\n0.jpg,1,0,0,0\n1.jpg,0,1,0,1\n2.jpg,0,0,1,0'
    assert tags_of(vk.open_dataset(write(root / "labels.csv", text))) == [("Smith, J.",), ("car", "red"), ("red car",)]


def test_a_row_for_each_tag_is_told_from_contradictions(root):
    def with_second_rows(count, label="b", **options):
        rows = [f"{number}.jpg,a" for number in range(40)] + [f"{number}.jpg,{label}" for number in range(count)]
        return vk.open_dataset(write(root / "labels.csv", "\n".join(rows)), **options)

    assert with_second_rows(12).class_counts == {"a": 40, "b": 12}
    assert [kind for _, kind, _ in problems_of(with_second_rows(3))] == ["conflict"] * 6
    assert not with_second_rows(40, "a").multi_label
    with pytest.raises(DataError, match=r"6 of its 40 pictures.*tag_separator"):
        with_second_rows(6)
    assert len(with_second_rows(6, tag_separator="none")) == 34


def test_every_split_follows_the_one_with_tags(tmp_path):
    put(tmp_path, *(f"{number}.jpg" for number in range(6)))
    write(tmp_path / "train.csv", "image,label\n0.jpg,a;b\n1.jpg,a")
    write(tmp_path / "val.csv", "image,label\n2.jpg,b\n3.jpg,")
    write(tmp_path / "test.csv", "image,label\n4.jpg,\n5.jpg,")
    splits = vk.open_dataset(tmp_path).splits
    assert tags_of(splits["val"]) == [("b",), ()]
    assert [part.labelled.tolist() for part in splits.values()] == [[True, True], [True, True], [False, False]]


def test_decisions_with_tags(root, tmp_path):
    changes = [{"labels": []}, {"labels": ["c", "a"]}, {"label": "b"}]
    records = [{"name": f"{at}.jpg", "action": "relabel"} | change for at, change in enumerate(changes)]
    file = write(tmp_path / "decided.json", json.dumps({"format": 2, "decisions": records}))
    assert tags_of(table(root, ["a;b", "a", "a"], decisions=file)) == [(), ("a", "c"), ("b",)]
    with pytest.raises(DataError, match=r"0\.jpg.*tag_separator"):
        table(root, ["b", "a", "a"], decisions=file)
