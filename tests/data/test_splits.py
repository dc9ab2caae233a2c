import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visionkit.data.splits import fold_indices, join_groups, split_indices
from visionkit.errors import SettingsError

PICTURES = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 25)), min_size=2, max_size=60)


def held_of(labels, held_out, seed=0):
    count = len(labels)
    return split_indices(labels, range(count), [str(index) for index in range(count)], held_out, seed)[1]


@given(PICTURES, st.floats(0.05, 0.95), st.randoms())
def test_groups_stay_whole_every_class_trains_and_order_is_irrelevant(pictures, fraction, random):
    labels, groups = np.array(pictures).T
    keys = np.array([f"key {index}" for index in range(len(labels))])
    rest, held = split_indices(labels, groups, keys.tolist(), fraction, 1)
    assert sorted([*rest, *held]) == list(range(len(labels)))
    assert not set(groups[rest]) & set(groups[held])
    assert set(labels[rest]) == set(labels)
    order = random.sample(range(len(labels)), len(labels))
    shuffled = (labels[order], groups[order], keys[order].tolist())
    assert set(keys[order][split_indices(*shuffled, fraction, 1)[1]]) == set(keys[held])
    folds = fold_indices(labels, groups, keys.tolist(), 3, 1)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert (fold_indices(*shuffled, 3, 1) == folds[order]).all()


@pytest.mark.parametrize(
    ("sizes", "held_out", "expected"),
    [([80, 20], 0.2, [16, 4]), ([80, 20], 10, [8, 2]), ([20, 20, 1], 0.2, [4, 4, 0]), ([98, 2], 0.1, [9, 1])],
)
def test_each_class_gives_its_share(sizes, held_out, expected):
    labels = np.repeat(range(len(sizes)), sizes)
    assert np.bincount(labels[held_of(labels, held_out)], minlength=len(sizes)).tolist() == expected


def test_a_few_large_groups_give_about_the_fraction():
    indices = np.arange(200)
    assert len(split_indices(indices % 2, indices // 33, list(map(str, indices)), 0.3, 0)[1]) in range(50, 71)


def test_the_seed_matters_and_additions_move_few():
    before = set(held_of(np.arange(500) % 2, 0.2))
    assert len(before ^ set(held_of(np.arange(500) % 2, 0.2, seed=1))) > 100
    assert len(before ^ {index for index in held_of(np.arange(550) % 2, 0.2) if index < 500}) <= 10


def test_folds_are_even_within_each_class():
    labels = np.repeat([0, 1], [50, 10])
    folds = fold_indices(labels, range(60), list(map(str, range(60))), 5, 0)
    assert [np.bincount(folds[labels == label]).tolist() for label in (0, 1)] == [[10] * 5, [2] * 5]


@pytest.mark.parametrize("held_out", [0, 1.0, 2.5, -1, 10, float("nan")])
def test_an_impossible_amount_is_refused(held_out):
    with pytest.raises(SettingsError):
        held_of([0] * 10, held_out)


def test_copies_and_groups_chain():
    assert join_groups([0, 0, 2, 3, 4], [None, "a", "a", None, "b"]).tolist() == [0, 0, 0, 3, 4]
