"""An evaluation as a screenful of text. It shows a part of what `Evaluation.to_dict` gives."""

from collections.abc import Mapping, Sequence
from typing import Any

from visionkit.base.text import counted, printable, some_of

_MOST_CLASSES = 12

Record = Mapping[str, Any]


def describe(scores: Record) -> str:
    blocks = [
        _summary(scores),
        _classes(scores["per_class"]),
        _confusions(scores["most_confused"]),
        _left_out(scores["left_out"]),
    ]
    # A line break in a name must not forge a line of its own.
    return "\n\n".join("\n".join(printable(line).replace("\n", r"\n") for line in block) for block in blocks if block)


def _summary(scores: Record) -> list[str]:
    low, high = scores["interval"]
    top = f", top-5 {scores['top_k']['5']:.1%}" if "5" in scores["top_k"] else ""
    lines = [
        f"Accuracy {scores['accuracy']:.1%} on {counted(scores['count'], 'picture')} "
        f"(95% interval {low:.1%} to {high:.1%})",
        *(f"Caution: {caution['message']}" for caution in scores["cautions"]),
        scores["note"],
        f"Balanced accuracy {scores['balanced_accuracy']:.1%}{top}, loss {scores['loss']:.3f}, "
        f"calibration error {scores['calibration_error']:.3f}",
    ]
    sure = scores["coverage"]["0.95"]
    if 0 < sure["share"] < 1:
        lines.append(f"The surest {sure['share']:.1%} of the answers are {sure['accuracy']:.1%} right")
    return [line for line in lines if line]


def _classes(per_class: Mapping[str, Record]) -> list[str]:
    names = [name for name, score in per_class.items() if score["support"]]
    heading = "class"
    if len(names) > _MOST_CLASSES:
        heading = f"class (the weakest {_MOST_CLASSES} of {len(names):,})"
        names = sorted(names, key=lambda name: per_class[name]["f1"])[:_MOST_CLASSES]
    # Names come last, so that long and wide ones leave the columns straight.
    lines = [f"precision  recall      F1  pictures  {heading}"]
    for name in names:
        score = per_class[name]
        precision = "-" if score["precision"] is None else f"{score['precision']:.1%}"
        lines.append(f"{precision:>9}{score['recall']:>8.1%}{score['f1']:>8.1%}{score['support']:>10,}  {name}")
    if untested := [name for name, score in per_class.items() if not score["support"]]:
        lines.append(f"Untested, having no pictures here: {some_of(untested)}")
    return lines


def _confusions(pairs: Sequence[Record]) -> list[str]:
    lines = ["{count:>9,}  {truth} taken for {predicted}".format_map(pair) for pair in pairs[:5]]
    return ["Most confused:", *lines] if lines else []


def _left_out(pictures: Sequence[Record]) -> list[str]:
    first = ["  {name}: {reason}".format_map(picture) for picture in pictures[:5]]
    heading = f"{counted(len(pictures), 'picture')} left out of the score{', among them' if pictures[5:] else ''}:"
    return [heading, *first] if first else []
