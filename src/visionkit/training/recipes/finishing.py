"""What follows from a head's held-out scores, whether it was solved anew or added to."""

import math

import numpy as np

from visionkit.core.cautions import Caution
from visionkit.core.policy import POLICY
from visionkit.heads.embedding import Features, Floats
from visionkit.heads.familiarity import MOST_FITTED, Familiarity, familiarity_from_folds, sample_for_familiarity
from visionkit.heads.kernel import Head, Labels
from visionkit.heads.repeats import errors_without_neighbours
from visionkit.metrics.history import Epoch
from visionkit.training.context import FitContext, FitResult

LEFT_OUT_IN_TURN = (
    "Each picture was scored by a fit without it and its copies. These scores also chose the head's settings."
)
# About what calibration finds, for a set too small to hold anything out.
_USUAL_TEMPERATURE = 0.2
_BALANCING_STEPS = np.linspace(0.1, 1, 10)


def calibrated(context: FitContext, held_out: Floats, labels: Labels) -> tuple[Floats, float]:
    """The bias that `balance` asks for, and the temperature."""
    task, balance, tested = context.task, context.settings.balance, ~np.isnan(held_out[:, 0])
    scores, values, shift = held_out[tested], labels.values[tested], np.zeros(labels.classes)
    if balance:  # Moving each class's log-odds is what weighing its pictures would do.
        shift += np.log(context.task.class_weights(balance, context.classes, labels.values))
    if not tested.any():
        return (_USUAL_TEMPERATURE * shift).astype("f"), _USUAL_TEMPERATURE
    temperature = task.fit_temperature(scores, values)
    if not balance:
        return shift.astype("f"), temperature
    weights = context.task.target_counts(balance, context.classes, labels.values)[
        labels.strata[tested]
    ] * labels.even_weights(tested)

    def loss(step: float) -> float:
        return float(weights @ task.losses(task.probabilities(scores / temperature + step * shift), values))

    # A rare class has been raised already, and its odds are rough, so the whole shift may overshoot.
    bias = (temperature * min(_BALANCING_STEPS, key=loss) * shift).astype("f")
    return bias, task.fit_temperature(scores + bias, values)


def familiarity_of(
    head: Head, features: Features, labels: Labels, held_out: Floats, by_cluster: Floats | None, blanks: Floats
) -> Familiarity | None:
    """`by_cluster` is given only where scenes repeat."""
    sample = sample_for_familiarity(labels.strata, MOST_FITTED)
    vectors = head.embedding.of(features, sample)
    new_scenes = None if by_cluster is None or labels.task.multi_label else by_cluster[sample]
    strata, groups = labels.strata[sample], labels.groups[sample]
    return familiarity_from_folds(vectors, strata, groups, held_out[sample], new_scenes, blanks)


def repeats_scenes(context: FitContext, head: Head, features: Features, labels: Labels) -> bool:
    """Both tests must agree: the errors multiply without look-alikes, and they grow without whole clusters."""
    tested = ~np.isnan(head.held_out[:, 0] + head.cluster_held_out[:, 0])
    plain, by_cluster = (
        labels.task.correct(x[tested], labels.values[tested]).sum() for x in (head.held_out, head.cluster_held_out)
    )
    if tested.any() and plain - by_cluster < POLICY.repeats_gap * tested.sum():
        return False
    alone, without, count = context.processes.on_rank_zero(lambda: errors_without_neighbours(head, features, labels))
    return without >= POLICY.repeats_factor * (alone + 1) and without - alone >= POLICY.repeats_gap * count


def scenes_caution(context: FitContext, by_cluster: Floats, labels: Labels) -> Caution:
    tested = np.flatnonzero(~np.isnan(by_cluster[:, 0]))
    labels = labels[tested]
    right, has = labels.task.correct(by_cluster[tested], labels.values), labels.targets > 0
    errors = (has * ~right[:, None]).sum(axis=0) / has.sum(axis=0).clip(1)
    weakest = [context.classes[at] for at in np.argsort(-errors, stable=True)[:3] if errors[at]]
    # After adding to a large set, no cluster has been held out.
    figure = f"With look-alike pictures held out together, {right.mean():.0%} are right, and new" if right.size else ""
    message = (
        f"Many pictures show the same scene, which flatters this score. {figure or 'New'} scenes may do worse still. "
        f"Photograph other examples, in other places and light{', above all of ' * bool(weakest)}{', '.join(weakest)}."
    )
    return Caution("repeated-scenes", message)


def tell_callbacks(context: FitContext, result: FitResult, number: int, seconds: float) -> None:
    """To a callback, each solved head is an epoch."""
    scored = result.model.validation
    loss, accuracy = (scored.loss, scored.accuracy) if scored else (math.nan, math.nan)
    epoch = Epoch(
        number=number,
        step=number,
        loss=loss,
        accuracy=accuracy,
        val_loss=loss if scored else None,
        val_accuracy=accuracy if scored else None,
        learning_rate=0.0,
        seconds=seconds,
    )
    for callback in context.settings.callbacks if context.processes.is_rank_zero else ():
        callback.on_epoch(epoch)
