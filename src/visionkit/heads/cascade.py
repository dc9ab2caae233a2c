"""A cheap head answers the pictures that it is sure of, and a costly backbone sees only the rest."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from visionkit.core.task import Task
from visionkit.heads.embedding import Floats
from visionkit.heads.kernel import Head, Labels


@dataclass(frozen=True)
class Cascade:
    """Where the cheap head's margin is below `threshold`, the strong head's scores count for `share` of the answer."""

    strong: Head
    chosen: NDArray[np.intp]
    """The pictures that the strong head was fitted on."""
    threshold: float
    share: float

    def mixed(self, cheap: Floats, strong: Floats) -> Floats:
        return np.asarray(self.share * strong + (1 - self.share) * cheap, np.float32)

    def held_out(self, cheap: Floats, strong: Floats, task: Task) -> Floats:
        """The whole's held-out scores, from the cheap head's for every picture and the strong one's for its own."""
        scores, doubted = cheap.copy(), (task.margins(cheap[self.chosen]) < self.threshold) & ~np.isnan(strong[:, 0])
        scores[self.chosen[doubted]] = self.mixed(cheap[self.chosen[doubted]], strong[doubted])
        return scores


def margin_threshold(cheap: Head, labels: Labels, caught: float, least_doubted: float) -> float:
    """The margin below which this share of the errors lies, when whole clusters are held out.

    A few errors say little of where the next will lie, so at least a share of all pictures is doubted.
    """
    tested = ~np.isnan(cheap.cluster_held_out[:, 0])
    if not tested.any():
        return np.inf
    scores = cheap.cluster_held_out[tested]
    margins, wrong = labels.task.margins(scores), ~labels.task.correct(scores, labels.values[tested])
    of_errors = np.quantile(margins[wrong], caught, method="higher") if wrong.any() else 0
    return float(max(of_errors, np.quantile(margins, least_doubted)))


def hardest_first(cheap: Head, labels: Labels, threshold: float, each_class: int) -> tuple[NDArray[np.intp], int]:
    """Every picture, in the order of what the strong head would gain from it, and how many it needs.

    It needs those that the cheap head doubts, and some of every class, since any may be doubted on another day.
    """
    margins, by_cluster = (labels.task.margins(scores) for scores in (cheap.held_out, cheap.cluster_held_out))
    margins = np.nan_to_num(margins)
    doubted, doubted_alone = margins < threshold, np.fmin(margins, by_cluster) < threshold
    order = np.lexsort((np.where(doubted, margins, np.fmin(margins, by_cluster)), ~doubted))
    place_in_class = np.empty(len(order), int)
    for stratum in np.unique(labels.strata):
        members = order[labels.strata[order] == stratum]
        place_in_class[members] = np.arange(len(members))
    needed = doubted_alone | (place_in_class < each_class)
    # Two of each class come before all else, so that even a short list can be tested.
    return order[np.lexsort((~needed[order], place_in_class[order] >= 2))], int(needed.sum())


def cascade_of(
    cheap: Head, strong: Head, chosen: NDArray[np.intp], labels: Labels, threshold: float
) -> tuple[Cascade, list[Floats]]:
    """The best mix with a strong head that was fitted on the `chosen` pictures, and its held-out scores.

    The threshold is lowered until every picture that is doubted was chosen, so that each can be scored.
    """
    others = np.delete(cheap.held_out, chosen, axis=0)
    threshold = float(np.nanmin([threshold, *labels.task.margins(others)])) if len(others) else threshold

    def held_out(cascade: Cascade) -> list[Floats]:
        pairs = (cheap.held_out, strong.held_out), (cheap.cluster_held_out, strong.cluster_held_out)
        return [cascade.held_out(*pair, labels.task) for pair in pairs]

    mixes = [Cascade(strong, chosen, threshold, share) for share in (1.0, 0.75, 0.5)]
    best = min(mixes, key=lambda cascade: labels.loss(*held_out(cascade)))
    return best, held_out(best)
