"""Each caution fires where it should, and nowhere else. The verdict follows from them."""

from dataclasses import replace

import numpy as np
import pytest
from scored import HISTORY

from visionkit import Evaluation, History
from visionkit.classifier.shift import shift_cautions
from visionkit.core.calibration import fit_threshold, softmax
from visionkit.metrics.diagnosis import diagnosed, diagnosed_training
from visionkit.metrics.verdict import verdict


def held_out(counts, skill, history=None, seed=0):
    truth = np.repeat(np.arange(len(counts)), counts)
    logits = np.random.default_rng(seed).normal(size=(len(truth), len(counts))) + skill * np.eye(len(counts))[truth]
    classes = [f"c{number}" for number in range(len(counts))]
    scores = Evaluation(classes=classes, truth=truth, probabilities=softmax(logits), names=["x"] * len(truth))
    sizes = dict(zip(classes, counts, strict=True))
    return diagnosed_training(scores, sizes, history or History(), held_from_training=True)


def kinds(scores):
    return [caution.kind for caution in scores.cautions]


@pytest.mark.parametrize(
    ("counts", "skill", "expected", "title"),
    [
        ([50] * 6, 6, [], "works well"),
        ([50] * 6, 2.6, [], "makes mistakes"),
        ([50] * 6, 1.3, [], "often wrong"),
        ([50] * 6, 0, ["not-learning"], "Don't rely"),
        ([6, 6], 9, ["too-few"], "too few"),
        ([2, 2], -9, ["too-few"], "no score"),
        ([400, 4], 9, ["rare-class"], "rare classes"),
        ([400, 40], 9, [], "works well"),
    ],
)
def test_cautions_and_verdicts(counts, skill, expected, title):
    scores = held_out(counts, skill)
    assert kinds(scores) == expected
    assert all(caution.message in str(scores) for caution in scores.cautions)
    assert title in verdict(scores, data="", model=None, in_training=True, tried_best=False).title


def test_two_pictures_a_class_show_no_score():
    scores = held_out([2, 2, 2], -9)
    assert "%" not in f"{scores}{scores!r}{scores._repr_html_().partition('</style>')[2]}"


def test_always_answering_the_large_class_is_not_learning():
    truth = np.repeat([0, 1], [180, 20])
    scores = Evaluation(classes=["a", "b"], truth=truth, probabilities=np.tile([0.9, 0.1], (200, 1)), names=["x"] * 200)
    assert kinds(diagnosed(scores)) == ["rare-class", "not-learning"]


@pytest.mark.parametrize(
    ("skill", "losses", "accuracy", "cause"),
    [
        (0.8, [1, 0.5, 0.01], 1, "overfitted"),
        (0, [1, 3, 9], 0.3, "too high"),
        (0, [1, 1, 1], 0.3, "hardly fell"),
        (0, [1], 0.3, "very short"),
    ],
)
def test_a_failed_run_says_why(skill, losses, accuracy, cause):
    epochs = tuple(replace(HISTORY.epochs[0], loss=loss, accuracy=accuracy) for loss in losses)
    assert cause in held_out([50] * 3, skill, History(epochs=epochs)).caveat


@pytest.mark.parametrize("batch", [1, 5, 30, 1000])
def test_shift_has_few_false_alarms_and_needs_more_than_one_picture(batch):
    rng = np.random.default_rng(0)

    def alarms(offset):
        trials = [(rng.normal(offset, size=batch), np.percentile(rng.normal(size=40), range(101))) for _ in range(200)]
        return np.mean([bool(shift_cautions(list(distances), quantiles)) for distances, quantiles in trials])

    assert alarms(0) <= 0.01
    assert alarms(4) >= 0.9 if batch > 1 else not alarms(4)


def test_a_tags_threshold_leaves_a_half_as_far_as_its_pictures_justify():
    probabilities, present = np.array([0.05] * 7 + [0.001] * 20), np.arange(27) < 1
    assert fit_threshold(probabilities, present) == 0.5
    assert 0.001 < fit_threshold(probabilities.repeat(100), present.repeat(100)) < 0.05
    assert fit_threshold(np.full(9, 0.2), np.zeros(9)) == 0.5


def test_a_command_holds_only_paths_that_no_shell_would_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, written in {"my photos": '"my photos"', "猫": "猫", "a;b $c": "PICTURES", "-rf": "PICTURES"}.items():
        (tmp_path / name).mkdir()
        found = verdict(held_out([50, 50], 0), data=name, model=None, in_training=True, tried_best=False)
        assert found.command == f"visionkit check {written}"
