"""Rare classes and tags, on clouds of points."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visionkit.core.calibration import sigmoid
from visionkit.core.correction import boost_rare_classes, calibrate_tags
from visionkit.core.task import SINGLE_LABEL
from visionkit.heads import kernel
from visionkit.heads.kernel import Labels, fit_head
from visionkit.heads.repeats import errors_without_neighbours


def clouds(counts, seed):
    values = np.repeat(np.arange(len(counts)), counts)
    points = np.random.default_rng(seed).normal(size=(len(values), 200)) + 6 * np.eye(200)[values]
    return [{"object/0": points}], labelled(values)


def labelled(values):
    return Labels(SINGLE_LABEL, values.max() + 1, values, np.arange(len(values)), np.arange(len(values)))


@pytest.mark.parametrize("large", [False, True])
def test_a_rare_class_is_found_at_a_small_price(large, monkeypatch):
    if large:
        monkeypatch.setattr(kernel, "MOST_SOLVED_EXACTLY", 100)
        monkeypatch.setattr(kernel, "_LANDMARKS", 100)
    head, (features, labels) = fit_head(*clouds([400, 4], 0), test_all=True), clouds([500, 100], 1)
    scores = head.scores(features, range(600))
    assert ((scores / head.correction.scale)[500:].argmax(axis=1) == 1).mean() < 0.5
    right = scores.argmax(axis=1) == labels.values
    assert right[:500].mean() >= 0.98
    assert right[500:].mean() >= 0.8


def test_a_rare_class_does_not_look_like_repeated_scenes():
    features, labels = clouds([200, 12], 0)
    alone, without, count = errors_without_neighbours(fit_head(features, labels), features, labels)
    assert count >= 200
    assert without - alone < 0.02 * count


@given(st.lists(st.integers(1, 200), min_size=2, max_size=6), st.integers(0, 99))
def test_only_rare_classes_are_raised_and_together_they_cost_at_most_a_point(counts, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    noise = np.random.default_rng(seed).normal(0, 0.15, (len(labels), len(counts)))
    scores = np.eye(len(counts))[labels] * np.divide(counts, max(counts)) + noise
    correction = boost_rare_classes(scores, labels)
    assert (correction.scale >= 1).all()
    assert (correction.scale[3 * np.array(counts) >= max(counts)] == 1).all()
    before, after = ((each.argmax(axis=1) == labels).mean() for each in (scores, correction.of(scores)))
    assert after >= before - 0.0101


def test_each_tag_gets_its_own_calibration():
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 0.2, (5000, 2))
    truth = sigmoid(scores * [6, 20] + [0, -7])
    corrected = calibrate_tags(scores, rng.random(truth.shape) < truth).of(scores)
    assert np.abs(sigmoid(10 * corrected) - truth).mean(axis=0).max() < 0.015


def test_a_tag_that_was_never_tested_keeps_its_scores():
    correction = calibrate_tags(np.array([[np.nan], *[[0.1]] * 60]), np.array([[1], *[[0]] * 60]))
    assert (correction.scale.item(), correction.bias.item()) == (1, -0.5)


@pytest.mark.parametrize(("rare", "wrong", "rare_matters_more"), [(40, 60, True), (2, 60, False)])
def test_choosing_counts_each_class_but_not_two_pictures_above_all(rare, wrong, rare_matters_more):
    """One model misses the whole rare class, and the other a tenth of the common one, which is more pictures."""
    values = np.repeat([0, 1], [600, rare])
    misses_rare, misses_common = np.eye(2)[values * 0], np.eye(2)[np.r_[[1] * wrong, values[wrong:]]]
    labels = labelled(values)
    assert (labels.loss(misses_rare) > labels.loss(misses_common)) is rare_matters_more
