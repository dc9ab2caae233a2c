import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from visionkit import Epoch, Evaluation, History, VisionkitError
from visionkit.core.cautions import Caution
from visionkit.core.task import MULTI_LABEL


def scored(truth, probabilities, classes=None, **rest):
    probabilities = np.array(probabilities)
    return Evaluation(
        classes=classes or [f"c{i}" for i in range(probabilities.shape[1])],
        truth=np.array(truth),
        probabilities=probabilities,
        names=[f"{i}.jpg" for i in range(len(truth))],
        **rest,
    )


@st.composite
def evaluations(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    count, classes = draw(st.integers(1, 60)), draw(st.integers(3, 8))
    return scored(rng.integers(classes, size=count), rng.dirichlet(np.ones(classes) / 2, count))


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(evaluations())
def test_scores_agree_with_scikit_learn(e):
    labels = list(range(len(e.classes)))
    predicted = e.probabilities.argmax(1)
    assert e.accuracy == pytest.approx(metrics.accuracy_score(e.truth, predicted))
    assert e.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(e.truth, predicted))
    assert e.loss == pytest.approx(metrics.log_loss(e.truth, e.probabilities, labels=labels))
    assert e.top_k(2) == pytest.approx(metrics.top_k_accuracy_score(e.truth, e.probabilities, labels=labels))
    assert (e.confusion == metrics.confusion_matrix(e.truth, predicted, labels=labels)).all()
    expected = metrics.precision_recall_fscore_support(e.truth, predicted, labels=labels, zero_division=0)
    ours = [[s.precision or 0, s.recall or 0, s.f1 or 0, s.support] for s in e.per_class.values()]
    np.testing.assert_allclose(ours, np.transpose(expected))


@given(evaluations())
def test_interval_is_wilsons(e):
    expected = binomtest(int(e.confusion.trace()), e.count).proportion_ci(method="wilson")
    assert e.interval == pytest.approx(tuple(expected), abs=1e-9)


@given(evaluations(), st.floats(0, 1))
def test_coverage_is_the_best_that_any_threshold_gives(e, target):
    confidence, right = e.probabilities.max(1), e.predicted == e.truth
    shares = [(confidence >= t).mean() for t in confidence if right[confidence >= t].mean() >= target]
    found = e.coverage(target)
    assert found.share == max(shares, default=0)
    if shares:
        assert right[confidence >= found.threshold].mean() == found.accuracy


@given(evaluations())
def test_every_wrong_answer_is_listed_once_surest_first(e):
    errors = e.worst_errors(None)
    assert sorted(each.index for each in errors) == np.flatnonzero(e.predicted != e.truth).tolist()
    assert [each.probability for each in errors] == sorted((each.probability for each in errors), reverse=True)
    counts = [pair.count for pair in e.most_confused(None)]
    assert sum(counts) == len(errors)
    assert counts == sorted(counts, reverse=True)
    assert json.loads(json.dumps(e.to_dict(), allow_nan=False)) == e.to_dict()


@given(st.integers(0, 1000))
def test_scores_of_tags_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth = np.vstack([rng.integers(2, size=(20, 3)), [[0] * 3, [1] * 3]])
    e = scored(truth, rng.uniform(0.1, 0.9, truth.shape).round(1), task=MULTI_LABEL, thresholds={"c1": 0.3})
    given_tags = e.probabilities >= [0.5, 0.3, 0.5]
    assert (e.predicted == given_tags).all()
    assert e.accuracy == pytest.approx(metrics.accuracy_score(truth, given_tags))
    assert e.macro_f1 == pytest.approx(metrics.f1_score(truth, given_tags, average="macro"))
    assert e.mean_average_precision == pytest.approx(metrics.average_precision_score(truth, e.probabilities))
    assert e.roc_auc == pytest.approx(metrics.roc_auc_score(truth, e.probabilities))
    assert e.loss == pytest.approx(metrics.log_loss(truth.ravel(), e.probabilities.ravel()))
    assert json.loads(json.dumps(e.to_dict(), allow_nan=False)) == e.to_dict()


def test_calibration_error_weighs_each_bin_by_its_pictures():
    e = scored([0, 1, 0, 0], [[0.95, 0.05], [0.95, 0.05], [0.65, 0.35], [1, 0]])
    assert e.calibration_error == pytest.approx((abs(2.9 - 2) + abs(0.65 - 1)) / 4)


def test_ties_and_certain_mistakes():
    e = scored([0, 1, 1], np.array([[0.5, 0.5], [0.5, 0.5], [1, 0]], np.float32))
    assert e.top_k(1) == e.accuracy
    assert e.top_k(9) == 1
    assert e.coverage(0.5).share == 0
    assert np.isfinite(e.loss)


def test_text_names_what_the_score_does_not_cover():
    classes = ["猫\x1b[2J\nforged", "dog", "fox"]
    e = scored(
        [0, 1],
        [[0.9, 0.1, 0], [0.6, 0.4, 0]],
        classes,
        cautions=[Caution("overlap", "Seen before.")],
        left_out=[("x.jpg", "empty")],
    )
    for expected in ["50.0% on 2 pictures", "Seen before.", "here: fox", "x.jpg: empty", r"猫\x1b[2J\nforged"]:
        assert expected in str(e)
    assert "Seen before." in repr(e)
    assert e.per_class["fox"].recall is None


def test_text_fits_a_screen_at_100_classes():
    rng = np.random.default_rng(0)
    text = str(scored(np.arange(1000) % 100, rng.dirichlet(np.ones(100), 1000)))
    assert len(text.splitlines()) < 30
    assert "weakest 12 of 100" in text


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: scored([], np.zeros((0, 2)), left_out=[("a.jpg", "empty")]), "no pictures.*a.jpg"),
        (lambda: scored([0, 1], [[1, 0]]), "one row per label"),
        (lambda: scored([-1], [[1, 0]]), "from 0 to 1"),
        (lambda: scored([0], [[np.nan, 0]]), "not numbers"),
        (lambda: scored([0], [[1, 0]]).coverage(95), "such as 0.95"),
        (lambda: scored([0], [[1, 0]]).top_k(0), "1 or more"),
    ],
)
def test_nonsense_is_refused(attempt, message):
    with pytest.raises(VisionkitError, match=message):
        attempt()


def test_history_survives_json():
    epoch = Epoch(
        number=1, step=9, loss=0.5, accuracy=0.8, val_loss=None, val_accuracy=None, learning_rate=0.1, seconds=2
    )
    history = History(epochs=(epoch,), running_loss=((5, 0.7),))
    assert History.from_dict(json.loads(json.dumps(history.to_dict()))) == history
    assert (history.series("loss"), history.series("val_loss")) == ([(1, 0.5)], [])


@given(evaluations(), st.integers(2, 9))
def test_part_of_the_confusion_matrix_holds_the_most_confused_pair(e, n):
    names, counts = e.confusion_among(n)
    assert len(names) == min(n, len(e.classes))
    for pair in e.most_confused(1):
        assert counts[names.index(pair.truth), names.index(pair.predicted)] == pair.count
