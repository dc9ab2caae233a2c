"""An evaluation as a screenful of text. It shows a part of what `Evaluation.to_dict` gives."""

from collections.abc import Mapping, Sequence
from typing import Any

from visionkit.base.text import counted, printable, some_of
from visionkit.core.task import TASKS

_MOST_CLASSES = 12
# Among fewer classes, five guesses are too many to be a test.
FEWEST_FOR_TOP_5 = 20

Record = Mapping[str, Any]


def describe(scores: Record) -> str:
    tags = TASKS[scores["task"]].multi_label
    blocks = [
        _summary(scores, tags),
        _classes(scores["per_class"], tags),
        []
        if tags
        else [price(name, each) for name, each in scores["per_class"].items() if each["threshold"] is not None],
        _confusions(scores["most_confused"]),
        _left_out(scores["left_out"]),
    ]
    if not scores["measured"]:
        blocks = [["No score", *_cautions(scores)]]
    # A line break in a name must not forge a line of its own.
    return "\n\n".join("\n".join(printable(line).replace("\n", r"\n") for line in block) for block in blocks if block)


def price(name: str, score: Record) -> str:
    """What a class's threshold finds, and what that costs."""
    return (
        f"{name}: {_share(score['recall'])} found, for {_share(score['false_alarms'])} false alarms on the other "
        f"pictures. Precision is {_share(score['precision'])}, at a threshold of {score['threshold']:.3g}."
    )


def _summary(scores: Record, tags: bool) -> list[str]:
    low, high = scores["interval"]
    pictures, interval = counted(scores["count"], "picture"), f"95% interval {low:.1%} to {high:.1%}"
    f1, precision = _figure(scores["macro_f1"]), _figure(scores["mean_average_precision"])
    if tags:
        headline = f"Macro F1 {f1} and mean average precision {precision} on {pictures}"
        more = f"Every tag right on {scores['accuracy']:.1%} of the pictures ({interval})"
    else:
        headline = f"Accuracy {scores['accuracy']:.1%} on {pictures} ({interval})"
        more = f"Balanced accuracy {scores['balanced_accuracy']:.1%}"
        if len(scores["per_class"]) >= FEWEST_FOR_TOP_5:
            more += f", top-5 {scores['top_k']['5']:.1%}"
    lines = [
        headline,
        *_cautions(scores),
        scores["note"],
        f"{more}, ROC AUC {_figure(scores['roc_auc'])}, loss {scores['loss']:.3f}, "
        f"calibration error {scores['calibration_error']:.3f}",
    ]
    sure = scores["coverage"]["0.95"]
    if 0 < sure["share"] < 1:
        lines.append(
            f"If a person takes the {1 - sure['share']:.1%} of pictures that the model is least sure of, it gets "
            f"{sure['accuracy']:.1%} of the rest right. For how much of a class it finds, see recall."
        )
    return [line for line in lines if line]


def _cautions(scores: Record) -> list[str]:
    return [f"Caution: {caution['message']}" for caution in scores["cautions"]]


def _classes(per_class: Mapping[str, Record], tags: bool) -> list[str]:
    names = [name for name, score in per_class.items() if score["support"]]
    heading = "avg. precision  threshold  tag" if tags else "class"
    if len(names) > _MOST_CLASSES:
        heading += f" (the weakest {_MOST_CLASSES} of {len(names):,})"
        names = sorted(names, key=lambda name: per_class[name]["f1"])[:_MOST_CLASSES]
    # Names come last, so that long and wide ones leave the columns straight.
    lines = [f"precision  recall      F1  pictures  {heading}"]
    for name in names:
        score = per_class[name]
        line = f"{_share(score['precision']):>9}{score['recall']:>8.1%}{score['f1']:>8.1%}{score['support']:>10,}"
        if tags:
            line += f"{_figure(score['average_precision']):>16}{_figure(score['threshold']):>11}"
        lines.append(f"{line}  {name}")
    if untested := [name for name, score in per_class.items() if not score["support"]]:
        lines.append(f"Untested, having no pictures here: {some_of(untested)}")
    return lines


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _confusions(pairs: Sequence[Record]) -> list[str]:
    lines = ["{count:>9,}  {truth} taken for {predicted}".format_map(pair) for pair in pairs[:5]]
    return ["Most confused:", *lines] if lines else []


def _left_out(pictures: Sequence[Record]) -> list[str]:
    first = ["  {name}: {reason}".format_map(picture) for picture in pictures[:5]]
    heading = f"{counted(len(pictures), 'picture')} left out of the score{', among them' if pictures[5:] else ''}:"
    return [heading, *first] if first else []
