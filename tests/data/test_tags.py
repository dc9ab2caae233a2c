"""Several tags for each picture."""

import numpy as np
import pytest
from data_files import scene

import visionkit as vk
from visionkit.core.task import MULTI_LABEL
from visionkit.data.opening import require_trainable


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
    with pytest.raises(vk.DataError, match="same tags, a, b"):
        require_trainable(in_memory([["a", "b"], ["b", "a"]]))
