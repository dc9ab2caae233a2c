"""Line charts as coordinates for inline SVG. Importing matplotlib would take longer than the whole report."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

Point = tuple[float, float]
Tick = tuple[float, str]

_MOST_POINTS = 300


@dataclass(frozen=True, kw_only=True)
class Chart:
    """Positions are percentages of the plotting area, from its top left corner."""

    title: str
    x_label: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    lines: dict[str, list[Point]]


def line_chart(
    title: str, x_label: str, lines: Mapping[str, Sequence[Point]], *, x_shares: bool = False, y_shares: bool = False
) -> Chart | None:
    drawn = {name: kept for name, points in lines.items() if (kept := _drawable(points))}
    if not drawn:
        return None
    xs, ys = zip(*(point for points in drawn.values() for point in points), strict=True)
    across, up = _round_values(xs, least_step=0.01 if x_shares else 1), _round_values(ys, least_step=0.01)
    return Chart(
        title=title,
        x_label=x_label,
        x_ticks=[(_percent(x, across), f"{x:.0%}" if x_shares else f"{x:,.0f}") for x in across],
        y_ticks=[(100 - _percent(y, up), f"{y:.0%}" if y_shares else f"{y:.3g}") for y in up],
        lines={
            name: [(_percent(x, across), round(100 - _percent(y, up), 2)) for x, y in points]
            for name, points in drawn.items()
        },
    )


def _drawable(points: Sequence[Point]) -> list[Point]:
    finite = [point for point in points if math.isfinite(point[1])]
    return [finite[i] for i in np.linspace(0, len(finite) - 1, min(len(finite), _MOST_POINTS), dtype=int)]


def _round_values(values: Sequence[float], *, least_step: float) -> list[float]:
    """Two to seven evenly spaced round numbers that enclose the values."""
    low, high = min(values), max(values)
    rough = max((high - low) / 5, abs(high) / 1000, least_step)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next((power * factor for factor in (1, 2, 5) if power * factor >= rough), power * 10)
    last = math.ceil(round(high / step, 6)) or 1  # a flat line at zero gets no negative axis
    first = min(last - 1, math.floor(round(low / step, 6)))
    return [step * multiple for multiple in range(first, last + 1)]


def _percent(value: float, axis: Sequence[float]) -> float:
    return round(100 * (value - axis[0]) / (axis[-1] - axis[0]), 2)
