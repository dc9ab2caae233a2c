import numpy as np
import pytest
from training.test_choosing import pictures, policy  # noqa: F401

import visionkit as vk


def with_few(count, red, green):
    """300 pictures of class 0, and `count` of class 1."""
    return pictures(600, red, green).subset([*range(0, 600, 2), *range(1, 2 * count, 2)])


def recalls(model, red, green):
    return [score.recall for score in model.evaluate(pictures(400, red, green, seed=1)).per_class.values()]


@pytest.mark.parametrize(("quality", "red"), [("fast", 6), ("balanced", 3)])
def test_a_rare_class_is_predicted_by_default(quality, red):
    model = vk.Trainer(quality=quality).fit(with_few(4, red, 7))
    common, rare = recalls(model, red, 7)
    assert common >= 0.98
    assert rare >= 0.8
    assert [each.kind for each in model.validation.cautions] == ["rare-class"]


@pytest.mark.parametrize("red", [0, 2])
def test_balancing_two_hard_pictures_does_not_give_up_the_common_class(red):
    model = vk.Trainer(quality="fast", balance="weights").fit(with_few(2, red, 0))
    assert recalls(model, red, 0)[0] > 0.8


def test_balancing_enough_pictures_evens_out_the_classes():
    plain, even = (vk.Trainer(quality="fast", balance=each).fit(with_few(40, 2, 0)) for each in (None, "weights"))
    assert np.ptp(recalls(even, 2, 0)) < np.ptp(recalls(plain, 2, 0)) / 2
