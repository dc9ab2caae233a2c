"""matplotlib figures. Each shows itself in a notebook; elsewhere, call its `savefig`.

They need no display, and leave pyplot and `rcParams` alone.
"""

from __future__ import annotations

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from PIL import Image

from visionkit.base.progress import say
from visionkit.base.text import printable
from visionkit.errors import ImageError, SettingsError
from visionkit.pages.render import shrunk
from visionkit.transforms import Preset

if TYPE_CHECKING:
    from visionkit.classifier.predictions import Prediction
    from visionkit.data.dataset import ImageDataset
    from visionkit.metrics.evaluation import Evaluation
    from visionkit.metrics.history import History
    from visionkit.metrics.ranking import Curve

__all__ = ["batch", "class_counts", "confusion", "curves", "precision_recall", "predictions", "roc"]

_BLUE, _ORANGE, _GREEN, _RED = "#2563c9", "#e08a3c", "#17835a", "#cf3545"
_MOST_CLASSES = 120
_MOST_CURVES = 10
_MOST_PICTURES = 256
_PICTURE_SIDE = 512
_LONGEST_NAME = 24
_CHINESE_FONTS = (
    "Microsoft YaHei",
    "SimHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "Arial Unicode MS",
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",  # the one face that older matplotlib reads from Noto's collection
    "Noto Sans SC",
    "Source Han Sans SC",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
)


def batch(dataset: ImageDataset[object], preset: Preset | None = None, *, count: int = 16, seed: int = 0) -> Figure:
    """A random batch of labelled pictures, as the network sees them in training.

    Args:
        dataset: Where the pictures come from.
        preset: How they are prepared and augmented. By default the dataset's transform, if that is a preset.
        count: How many to show, at most 256.
        seed: Chooses the pictures and their augmentation.
    """
    order = np.random.default_rng(seed).permutation(len(dataset)).tolist()
    readable = ((index, image) for index in order if (image := _read(dataset, index)))
    chosen = dict(islice(readable, _checked(count)))
    images = list(chosen.values())
    if preset is None and isinstance(dataset.transform, Preset):
        preset = dataset.transform
    if preset and images:
        seen = preset.preview(images, seed)
        images = [Image.fromarray(each[..., 0] if each.shape[-1] == 1 else each) for each in seen]
    return _grid(images, [(_short(dataset.samples[index].caption), "black") for index in chosen])


def predictions(dataset: ImageDataset[object], predictions: Sequence[Prediction], *, count: int = 16) -> Figure:
    """Pictures from all through the dataset, with the answer beside the truth: green if right, red if not.

    Args:
        dataset: The pictures and their labels.
        predictions: One for each picture, in the dataset's order.
        count: How many to show, at most 256.
    """
    total = len(dataset)
    if len(predictions) != total:
        raise SettingsError(f"There are {len(predictions)} predictions for {total} pictures. Give one for each.")
    chosen = np.linspace(0, total - 1, min(total, _checked(count)), dtype=int).tolist()
    return _grid(
        [_read(dataset, index) or Image.new("RGB", (1, 1), "lightgrey") for index in chosen],
        [_verdict(predictions[index], dataset.samples[index].caption) for index in chosen],
    )


def class_counts(counts: Mapping[str, int] | ImageDataset[object], after: Mapping[str, int] | None = None) -> Figure:
    """A bar for each class. Of more than 120 classes, the 60 largest and the 60 smallest are shown.

    Args:
        counts: A dataset, or the number of pictures of each class.
        after: The numbers after balancing, for a second bar.
    """
    before = counts if isinstance(counts, Mapping) else counts.class_counts
    names, title = list({**before, **(after or {})}), "Pictures per class"
    if len(names) > _MOST_CLASSES:
        half = _MOST_CLASSES // 2
        title += f": the {half} largest and smallest of {len(names):,}"
        names.sort(key=lambda name: -before.get(name, 0))
        del names[half:-half]
    series = [("before", before, _BLUE), *([("after", after, _ORANGE)] if after else [])]
    figure = _figure(7, 1.2 + 0.2 * len(names) * len(series))
    axes = figure.subplots()
    thickness = 0.8 / len(series)
    for place, (label, values, colour) in enumerate(series):
        rows = np.arange(len(names)) - 0.4 + thickness * (place + 0.5)
        bars = axes.barh(rows, [values.get(name, 0) for name in names], thickness, color=colour, label=label)
        axes.bar_label(bars, fmt="{:,.0f}", padding=3, fontsize=9)
    axes.set_yticks(range(len(names)), _told_apart(names), **_as_text())
    axes.set(title=title, ylim=(len(names) - 0.4, -0.6), xticks=[], frame_on=False)
    axes.tick_params(length=0)
    if after:
        figure.legend(loc="outside right upper", frameon=False)
    return figure


def curves(history: History) -> Figure:
    """Loss and accuracy by epoch, for training and validation, and the running loss by step."""
    if not history.epochs:
        raise SettingsError("This model's recipe has no epochs, so it has no curves. Set Trainer(epochs=...).")
    figure = _figure(12 if history.running_loss else 8, 3.4)
    panels = figure.subplots(1, 3 if history.running_loss else 2)
    for axes, metric in zip(panels, ["loss", "accuracy"], strict=False):
        _line(axes, history.series(metric), "training", _BLUE)
        _line(axes, history.series(f"val_{metric}"), "validation", _ORANGE)
        axes.set(title=metric.capitalize(), xlabel="epoch")
        axes.legend(frameon=False)
    panels[1].yaxis.set_major_formatter(PercentFormatter(1))
    if history.running_loss:
        _line(panels[2], history.running_loss, "training", _BLUE)
        panels[2].set(title="Running loss", xlabel="step")
    return figure


def confusion(evaluation: Evaluation) -> Figure:
    """The confusion matrix, shaded by share of the true class. Of over 120 classes, the most confused."""
    names, counts = evaluation.confusion_among(_MOST_CLASSES)
    shares = counts / np.array([[evaluation.per_class[name].support or 1] for name in names])
    side, font = (3.5 + 0.35 * len(names), 10) if len(names) <= 20 else (7.5 + 0.1 * len(names), 7)
    figure = _figure(side, side)
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts).tolist():
        colour = "white" if shares[row, column] > 0.55 else "black"
        count = str(counts[row, column])
        axes.text(column, row, count, color=colour, size=font - 1, ha="center", va="center", in_layout=False)
    labels, style = _told_apart(names), _as_text(font)
    axes.set_xticks(range(len(names)), labels, rotation=60, ha="right", rotation_mode="anchor", **style)
    axes.set_yticks(range(len(names)), labels, **style)
    axes.set(xlabel="predicted", ylabel="true")
    title = f"{evaluation.accuracy:.1%} right of {evaluation.count:,}" if evaluation.measured else "No score"
    if len(names) < len(evaluation.classes):
        title += f"; the {len(names)} most confused of {len(evaluation.classes):,} classes"
    figure.suptitle(f"{title}\n{evaluation.caveat}".strip(), wrap=True, **_as_text())
    return figure


def roc(evaluation: Evaluation, label: str | None = None) -> Figure:
    """Recall against false alarms at every threshold: for `label`, or for the ten classes that are hardest to find."""
    lines = {name: (each.roc_points, each.roc_auc) for name, each in _curves_of(evaluation, label).items()}
    return _curve_figure(evaluation, lines, "false alarms", "share found (recall)")


def precision_recall(evaluation: Evaluation, label: str | None = None) -> Figure:
    """Precision against recall at every threshold, for the same classes as `roc`."""
    found = _curves_of(evaluation, label)
    lines = {name: (each.precision_points, each.average_precision) for name, each in found.items()}
    return _curve_figure(evaluation, lines, "share found (recall)", "share of answers right (precision)")


def _curves_of(evaluation: Evaluation, label: str | None) -> dict[str, Curve]:
    if label is None and (found := evaluation.telling_curves(_MOST_CURVES)):
        return found
    if label is not None and (curve := evaluation.curve(label)):
        return {label: curve}
    raise SettingsError("A curve needs pictures with the class and pictures without it. Evaluate on both kinds.")


def _curve_figure(
    evaluation: Evaluation, lines: Mapping[str, tuple[Sequence[tuple[float, float]], float]], across: str, up: str
) -> Figure:
    figure = _figure(8, 4.8)
    axes = figure.subplots()
    drawn = [axes.plot(*zip(*points, strict=True))[0] for points, _ in lines.values()]
    axes.set(xlabel=across, ylabel=up, xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    legend = axes.legend(drawn, ["class"] * len(drawn), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text, name, (_, area) in zip(legend.get_texts(), _told_apart(list(lines)), lines.values(), strict=True):
        text.set(text=f"{name}: area {area:.3f}", **_as_text())
    figure.suptitle(evaluation.caveat, wrap=True, **_as_text())
    return figure


class _NotebookFigure(Figure):
    # A notebook shows a plain Figure only once pyplot has been used.
    def _repr_png_(self) -> bytes:
        encoded = io.BytesIO()
        self.savefig(encoded, format="png")
        return encoded.getvalue()


def _figure(width: float, height: float) -> Figure:
    return _NotebookFigure(figsize=(width, height), layout="constrained")


def _grid(images: Sequence[Image.Image], captions: Sequence[tuple[str, str]]) -> Figure:
    if not images:
        raise SettingsError("The dataset has no pictures to show.")
    columns = math.ceil(math.sqrt(len(images)))
    rows = math.ceil(len(images) / columns)
    figure, style = _figure(2 * columns, 2.1 * rows), _as_text(9)
    for place, (image, (caption, colour)) in enumerate(zip(images, captions, strict=True), 1):
        axes = figure.add_subplot(rows, columns, place)
        axes.imshow(shrunk(image, _PICTURE_SIDE))
        axes.set_title(caption, color=colour, **style)
        axes.set_axis_off()
    return figure


def _line(axes: Axes, points: Sequence[tuple[int, float]], label: str, colour: str) -> None:
    if points:
        axes.plot(*zip(*points, strict=True), label=label, color=colour, marker="." if len(points) <= 30 else "")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)


def _verdict(prediction: Prediction, truth: str | None) -> tuple[str, str]:
    answer = "unreadable" if prediction.error else f"{_short(prediction.caption)} {prediction.probability:.0%}"
    if not truth:
        return answer, "black"
    return f"{answer}\ntrue: {_short(truth)}", _GREEN if prediction.caption == truth else _RED


def _read(dataset: ImageDataset[object], index: int) -> Image.Image | None:
    try:
        return dataset.read(index, at_least=(_PICTURE_SIDE, _PICTURE_SIDE))
    except ImageError as error:
        say(f"Not shown: {error}")
        return None


def _checked(count: int) -> int:
    if not 1 <= count <= _MOST_PICTURES:
        raise SettingsError(f"count must be from 1 to {_MOST_PICTURES}, not {count}.")
    return count


def _short(name: str | None) -> str:
    """The name on one line, cut in the middle, because long names often differ only at the end."""
    text, half = printable(name or "").replace("\n", " "), _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[:half]}…{text[1 - half :]}"


def _told_apart(names: Sequence[str]) -> list[str]:
    """Short names, unless two would then look the same."""
    short = [_short(name) for name in names]
    return short if len(set(short)) == len(short) else [textwrap.fill(printable(name), 60) for name in names]


def _as_text(size: int = 10) -> dict[str, Any]:
    """Text settings for users' names: `$` starts no formula, and Chinese falls back on a font that has it."""
    installed = set(font_manager.get_font_names())
    chinese = [name for name in _CHINESE_FONTS if name in installed]
    return {"size": size, "parse_math": False, "usetex": False, "family": [*rcParams["font.family"], *chinese[:1]]}
