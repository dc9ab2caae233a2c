"""Unfamiliarity and softening, on arrays and a real ridge head."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from visionkit import transforms
from visionkit.base.vectors import unit_length
from visionkit.core.calibration import fit_temperature, softmax
from visionkit.heads.blank_frames import blank_frames
from visionkit.heads.familiarity import familiarity_from_folds
from visionkit.heads.ridge import Kernel, solve_exactly
from visionkit.heads.softening import divisors
from visionkit.runtime.graph import FLOAT, Graph
from visionkit.runtime.onnx_runtime import OnnxRuntime

WIDTH, KERNEL = 96, Kernel(1, 0.03)
LABELS = np.repeat(np.arange(4), [150, 150, 150, 12])
GROUPS = np.arange(len(LABELS))


def pictures(labels, seed):
    """Class k lies along axis k, and class 4 amid the first three. The last 16 axes are unused."""
    centres = np.eye(5, WIDTH) * 5
    centres[4] = centres[:3].mean(axis=0)
    noise = np.random.default_rng(seed).normal(size=(len(labels), WIDTH)) * (np.arange(WIDTH) < WIDTH - 16)
    return unit_length((centres[labels] + noise).astype("f"))


VECTORS = pictures(LABELS, 0)
BLANK = pictures([0], 9)


@cache
def head():
    targets = np.eye(4, dtype="f")[LABELS] - 0.5
    coefficients, (held_out,) = solve_exactly(KERNEL, VECTORS @ VECTORS.T, targets, [GROUPS])
    return held_out, lambda vectors: KERNEL.of(vectors @ VECTORS.T) @ coefficients


@cache
def fitted():
    return familiarity_from_folds(VECTORS, LABELS, GROUPS, head()[0], blanks=BLANK)


def flagged(familiarity, vectors):
    return (familiarity.unfamiliarity(vectors, head()[1](vectors)) > 1).mean()


def test_a_new_class_amid_the_others_is_found_by_its_low_top_score():
    untested = familiarity_from_folds(VECTORS, LABELS, GROUPS, np.full_like(head()[0], np.nan))
    new = pictures([4] * 300, 1)
    assert flagged(fitted(), new) > max(0.4, flagged(untested, new) + 0.1)
    assert 0.01 < flagged(fitted(), pictures(np.arange(1500) % 3, 2)) < 0.06


def test_a_far_picture_is_unfamiliar_even_with_a_good_score():
    far, sure = np.eye(WIDTH, dtype="f")[-1:], np.array([[5, 0, 0, 0]], "f")
    assert fitted().unfamiliarity(far, sure) > 1 > replace(fitted(), farthest=None).unfamiliarity(far, sure)


def test_a_low_top_score_means_nothing_where_pictures_may_have_no_tag():
    logits = head()[0][:, :2]
    strata = np.minimum(LABELS, 2)
    familiarity, untagged = familiarity_from_folds(VECTORS, strata, GROUPS, logits), pictures([2] * 300, 3)
    assert (familiarity.unfamiliarity(untagged, head()[1](untagged)[:, :2]) > 1).mean() < 0.08


def test_a_blank_frame_is_unfamiliar_unless_a_class_looks_so():
    assert flagged(fitted(), BLANK) == 1
    assert flagged(replace(fitted(), blanks=None), BLANK) == 0
    with_blank_class = np.where((LABELS == 3)[:, None], BLANK, VECTORS)
    assert familiarity_from_folds(with_blank_class, LABELS, GROUPS, head()[0], blanks=BLANK).blanks is None


@pytest.mark.parametrize("preset", [transforms.squash((20, 30)), transforms.squash(16) + transforms.Preset(grey=True)])
def test_blank_frames_are_stored_as_pictures_are(preset):
    frames = blank_frames(preset)
    assert frames.shape[1:] == preset.stored_shape
    assert {0, 255} <= {int(frame.mean()) for frame in frames}


def test_the_graph_gives_the_same_unfamiliarity():
    vectors = np.vstack([pictures(np.arange(40) % 5, 4), BLANK, np.eye(WIDTH, dtype="f")[-3:]])
    logits = head()[1](vectors)
    logits[-1, 0] = 5
    graph = Graph()
    both = graph.input("both", FLOAT, ["N", WIDTH + 4])
    parts = (graph.op("Slice", both, [start], [end], [1]) for start, end in ((0, WIDTH), (WIDTH, WIDTH + 4)))
    graph.output("unfamiliarity", fitted().add_to(graph, *parts), ["N"])
    exported = OnnxRuntime(graph.model())(np.hstack([vectors, logits]))["unfamiliarity"]
    assert exported == pytest.approx(fitted().unfamiliarity(vectors, logits), abs=1e-4)


@pytest.mark.parametrize("mistaken", [0, 0.25])
def test_probabilities_fall_only_if_the_model_is_too_sure_of_new_scenes(mistaken):
    held_out = head()[0]
    wrong = np.random.default_rng(0).random(len(LABELS)) < mistaken
    new_scenes = np.where(wrong[:, None], np.roll(held_out, 1, axis=1) - 0.4, held_out)
    new_scenes[0] = np.nan
    familiarity = familiarity_from_folds(VECTORS, LABELS, GROUPS, held_out, new_scenes)
    scores, right = new_scenes[1:], (new_scenes.argmax(axis=1) == LABELS)[1:].mean()
    logits = scores / fit_temperature(held_out, LABELS)
    softened = logits / divisors(familiarity.unfamiliarity(pictures(LABELS[1:], 5), scores), familiarity.softening)
    before, after = (softmax(each).max(axis=1).mean() - right for each in (logits, softened))
    assert 0 < after < before - 0.05 if mistaken else after == pytest.approx(before, abs=0.005)


def test_without_new_scenes_only_the_least_familiar_tenth_is_softened():
    vectors = pictures(np.arange(1000) % 3, 6)
    column = divisors(fitted().unfamiliarity(vectors, head()[1](vectors)), fitted().softening)
    assert 0.04 < (column > 1).mean() < 0.15
