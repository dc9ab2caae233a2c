"""Choose the probability from which a class is answered, for a wanted recall or precision."""

from dataclasses import replace
from numbers import Real

import numpy as np

from visionkit.base.text import counted
from visionkit.core.cautions import Caution
from visionkit.errors import SettingsError
from visionkit.metrics.evaluation import Evaluation, class_index
from visionkit.metrics.ranking import Curve

_DOUBTED = "The threshold for {} rests on"


def require_one_share(**wishes: float | None) -> None:
    given = {name: value for name, value in wishes.items() if value is not None}
    if len(given) != 1:
        raise SettingsError(f"Give exactly one of {', '.join(f'{name}=' for name in wishes)}.")
    [(name, value)] = given.items()
    if not (isinstance(value, Real) and 0 < value <= 1):
        raise SettingsError(f"{name} must be above 0 and at most 1, such as 0.95, not {value!r}.")


def tuned(scores: Evaluation | None, label: str, recall: float | None, precision: float | None) -> Evaluation:
    """The held-out scores with a threshold for `label` that meets the wish."""
    if scores is None or not scores.measured or not scores.curve(label):
        raise SettingsError(
            f"A threshold for {label!r} is chosen on held-out pictures with and without it, and this model has too "
            "few. Train with more pictures, or set the threshold yourself with with_threshold(probability=)."
        )
    index = class_index(label, scores.classes)
    present = scores.targets[:, index]
    # Pictures that an earlier threshold has claimed are out of reach.
    reachable = with_threshold(scores, label, 0).answers[:, index]
    curve = Curve.of(np.where(reachable, scores.probabilities[:, index], -1), present)
    count = int(present.sum())
    # A new picture is as likely to fall in any of the count + 1 gaps between those that were held out.
    point = curve.for_recall(min(1, recall * (count + 1) / count)) if recall else curve.for_precision(precision or 1)
    if point is None:
        raise SettingsError(
            f"No threshold gives {label!r} a precision of {precision:.1%}. The most is {curve.precision.max():.1%}."
        )
    result = with_threshold(scores, label, max(0, point.threshold))
    others = [class_index(name, scores.classes) for name in scores.thresholds if name != label]
    found = result.per_class[label]
    met = (found.recall or 0) >= (recall or 0) and (found.precision or 0) >= (precision or 0)
    if not met or (result.answers[:, others] != scores.answers[:, others]).any():
        raise SettingsError(
            f"That threshold for {label!r} can't hold together with those for "
            f"{', '.join(repr(scores.classes[each]) for each in others)}. Ask for less."
        )
    if (wanted := recall or precision or 1) > count / (count + 1):
        rests_on = counted(count, "held-out picture")
        message = f"{_DOUBTED.format(label)} {rests_on} of it, which is too few to promise {wanted:.1%}."
        return replace(result, cautions=[*result.cautions, Caution("too-few", message)])
    return result


def with_threshold(scores: Evaluation, label: str, probability: float) -> Evaluation:
    """A doubt about the threshold that this replaces goes with it."""
    cautions = [each for each in scores.cautions if not each.message.startswith(_DOUBTED.format(label))]
    return replace(scores, cautions=cautions, thresholds={**scores.thresholds, label: probability})
