"""Cautions that follow from the scores themselves, and from the course of training."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from visionkit.base.text import counted, some_of
from visionkit.core.cautions import Caution
from visionkit.metrics.evaluation import Evaluation
from visionkit.metrics.history import History

# Below this, even a perfect score leaves room for one mistake in seven.
_FEWEST_SCORED = 25
_FEWEST_A_CLASS, _FEWEST_OF_A_RARE_CLASS = 5, 10
_RARE = 1 / 5
_LEAST_SKILL = 0.15
_OVERFITTED = 0.2


def diagnosed(evaluation: Evaluation) -> Evaluation:
    """With the cautions for a test of a finished model."""
    supports = {name: score.support for name, score in evaluation.per_class.items()}
    found = _too_few_scored(evaluation) + _rare_classes(evaluation, supports)
    if evaluation.count >= _FEWEST_SCORED and _guesses(evaluation):
        message = "The model does little better than guessing on these pictures. Check that their labels are right."
        found.append(Caution("not-learning", message))
    return replace(evaluation, cautions=[*evaluation.cautions, *found])


def diagnosed_training(
    evaluation: Evaluation, class_counts: Mapping[str, int], history: History, *, held_from_training: bool
) -> Evaluation:
    """With the cautions for held-out scores. `class_counts` are those of the training set."""
    usual = int(np.median([count for count in class_counts.values() if count] or [0]))
    found, measured = _too_few_scored(evaluation), True
    if held_from_training and usual < _FEWEST_A_CLASS:
        # Holding a picture out takes much of its class away, so the other classes win.
        measured = usual > 2 and not _guesses(evaluation)
        effect = "the score is likely too low" if measured else "no score can be measured"
        message = (
            f"With {counted(usual, 'picture')} a class, holding one out leaves too little to learn from, so {effect}. "
            f"The model may still work: evaluate it on other pictures, or add some, up to {_FEWEST_SCORED} a class."
        )
        found = [Caution("too-few", message)]
    if measured:
        found += _not_learning(evaluation, history) + _rare_classes(evaluation, class_counts)
    return replace(evaluation, cautions=[*evaluation.cautions, *found], measured=measured)


def _too_few_scored(evaluation: Evaluation) -> list[Caution]:
    low, high = evaluation.interval
    message = (
        f"The score rests on only {counted(evaluation.count, 'picture')}, so the true share of right answers may be "
        f"anywhere from {low:.0%} to {high:.0%}. Score it on more pictures."
    )
    return [Caution("too-few", message)] if evaluation.count < _FEWEST_SCORED else []


def _rare_classes(evaluation: Evaluation, counts: Mapping[str, int]) -> list[Caution]:
    """Far smaller than the largest class, and either too small to judge or mostly missed."""
    rare, largest = [], max(counts.values())
    for name, score in evaluation.per_class.items():
        count = counts.get(name, 0)
        missed = score.recall is not None and score.recall < 0.5
        if 0 < count <= _RARE * largest and (count < _FEWEST_OF_A_RARE_CLASS or missed):
            found = (
                "untested" if score.recall is None else f"{score.recall * score.support:.0f} of {score.support} found"
            )
            rare.append(f"{name} ({counted(count, 'picture')}; {found})")
    message = f"The overall score says little about the rare classes: {some_of(rare)}. Add pictures of them."
    return [Caution("rare-class", message)] if rare else []


def _guesses(evaluation: Evaluation) -> bool:
    """Guessing answers a class as often on other pictures as on its own, however uneven the classes are."""
    skills, variances = [], []
    for score, given in zip(evaluation.per_class.values(), evaluation.answers.mean(axis=0), strict=True):
        if score.recall is not None and score.false_alarms is not None:
            skills.append(score.recall - score.false_alarms)
            variances.append(given * (1 - given) * (1 / score.support + 1 / (evaluation.count - score.support)))
    if not skills:
        return False
    # On few pictures nothing is beyond luck, and `too-few` says so.
    variance = np.mean(variances) / max(1, len(skills) - 1) / evaluation.independent_share
    luck = 2 * np.sqrt(variance) * (evaluation.count >= _FEWEST_SCORED)
    return bool(np.mean(skills) < max(_LEAST_SKILL, luck))


def _not_learning(evaluation: Evaluation, history: History) -> list[Caution]:
    # Early stopping may have kept another epoch than the last: the one that scored like this model.
    kept = min(
        reversed(history.epochs), key=lambda each: abs((each.val_accuracy or 0) - evaluation.accuracy), default=None
    )
    if kept and kept.accuracy > evaluation.interval[1] + _OVERFITTED:
        message = (
            f"The model overfitted: it gets {kept.accuracy:.0%} of its training pictures right, but only "
            f"{evaluation.accuracy:.0%} of the held-out ones. It learned the pictures by heart, not the classes. Check "
            "the labels, add pictures, or start from pretrained weights."
        )
    elif not _guesses(evaluation):
        return []
    else:
        message = f"The model learned next to nothing: it does little better than guessing. {_cause(history)}"
    return [Caution("not-learning", message)]


def _cause(history: History) -> str:
    if not history.epochs:
        return "The labels may not match the pictures, or the classes may differ too little. Run `visionkit check`."
    losses = [each.loss for each in history.epochs]
    if len(losses) < 3:
        return "Training was very short: give it more epochs."
    if losses[-1] > losses[0]:
        return "The training loss rose, so the learning rate is likely too high."
    if losses[-1] > 0.9 * losses[0]:
        return "The training loss hardly fell: try another learning rate or more epochs, and check the labels."
    return "The training loss fell, but that didn't carry over to held-out pictures. Run `visionkit check`."
