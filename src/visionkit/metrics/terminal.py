"""An evaluation as a screenful of text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from visionkit.base.text import counted, printable, some_of

if TYPE_CHECKING:
    from visionkit.metrics.evaluation import Evaluation

_MOST_CLASSES = 12


def describe(evaluation: Evaluation) -> str:
    blocks = [_scores(evaluation), _classes(evaluation), _confusions(evaluation), _left_out(evaluation)]
    # A line break in a name must not forge a line of its own.
    return "\n\n".join("\n".join(printable(line).replace("\n", r"\n") for line in block) for block in blocks if block)


def _scores(evaluation: Evaluation) -> list[str]:
    low, high = evaluation.interval
    top = f", top-5 {evaluation.top_k(5):.1%}" if len(evaluation.classes) > 5 else ""
    lines = [
        f"Accuracy {evaluation.accuracy:.1%} on {counted(evaluation.count, 'picture')} "
        f"(95% interval {low:.1%} to {high:.1%})",
        evaluation.caveat,
        f"Balanced accuracy {evaluation.balanced_accuracy:.1%}{top}, loss {evaluation.loss:.3f}, "
        f"calibration error {evaluation.calibration_error:.3f}",
    ]
    sure = evaluation.coverage(0.95)
    if 0 < sure.share < 1:
        lines.append(f"The surest {sure.share:.1%} of the answers are {sure.accuracy:.1%} right")
    return [line for line in lines if line]


def _classes(evaluation: Evaluation) -> list[str]:
    scores = evaluation.per_class
    names = [name for name, score in scores.items() if score.support]
    heading = "class"
    if len(names) > _MOST_CLASSES:
        heading = f"class (the weakest {_MOST_CLASSES} of {len(names):,})"
        names = evaluation.weakest_classes(_MOST_CLASSES)
    # Names come last, so that long and wide ones leave the columns straight.
    lines = [f"precision  recall      F1  pictures  {heading}"]
    for name in names:
        score = scores[name]
        precision = "-" if score.precision is None else f"{score.precision:.1%}"
        lines.append(f"{precision:>9}{score.recall:>8.1%}{score.f1:>8.1%}{score.support:>10,}  {name}")
    if untested := [name for name, score in scores.items() if not score.support]:
        lines.append(f"Untested, having no pictures here: {some_of(untested)}")
    return lines


def _confusions(evaluation: Evaluation) -> list[str]:
    pairs = [f"{each.count:>9,}  {each.truth} taken for {each.predicted}" for each in evaluation.most_confused(5)]
    return ["Most confused:", *pairs] if pairs else []


def _left_out(evaluation: Evaluation) -> list[str]:
    count = len(evaluation.left_out)
    first = [f"  {name}: {reason}" for name, reason in evaluation.left_out[:5]]
    heading = f"{counted(count, 'picture')} left out of the score{', among them' if count > 5 else ''}:"
    return [heading, *first] if first else []
