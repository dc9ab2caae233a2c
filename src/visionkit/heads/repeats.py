"""Whether a held-out score rests on other shots of the same scene."""

import numpy as np
from scipy.linalg import inv

from visionkit.base.vectors import at_most
from visionkit.core.correction import rarities
from visionkit.heads.embedding import Features, Floats
from visionkit.heads.kernel import SEARCH_PICTURES, Head, Labels

# Two pictures of a class show one scene if they are nearer than nine in ten pictures come to any other class.
_NEARER_THAN = 0.9
_MOST_NEIGHBOURS = 40


def errors_without_neighbours(head: Head, features: Features, labels: Labels) -> tuple[int, int, int]:
    """Of a sample: the errors when each picture's group is left out, those when its scene is too, and the count."""
    sample = at_most(SEARCH_PICTURES, len(labels.values))
    vectors, labels = head.embedding.of(features, sample), labels[sample]
    cosines, same_class = vectors @ vectors.T, labels.strata[:, None] == labels.strata
    same_group = labels.groups[:, None] == labels.groups
    near = same_class & (cosines > np.quantile(np.where(same_class, -1, cosines).max(axis=1), _NEARER_THAN))
    inverse = inv(head.kernel.of(cosines.copy()) + head.kernel.ridge * np.eye(len(sample), dtype="f"))
    coefficients = inverse @ labels.targets
    scores, tested = np.zeros((2, *labels.targets.shape), "f"), np.zeros(len(sample), bool)
    rare = rarities(np.bincount(labels.strata))[labels.strata] > 1
    for at in np.flatnonzero(same_group.sum(axis=1) <= _MOST_NEIGHBOURS):
        group, others = np.flatnonzero(same_group[at]), np.flatnonzero(near[at] & ~same_group[at])
        # In an easy set a whole class looks alike, and half of it must stay to be learnt from.
        most = min(_MOST_NEIGHBOURS, same_class[at].sum() // 2)
        scene = np.concatenate([group, others[np.argsort(-cosines[at, others])[:most]]])
        # A rare class that loses most of its pictures is missed whatever its scenes.
        tested[at] = same_class[at, scene].sum() < same_class[at].sum() / (2 if rare[at] else 1)
        for kind, out in enumerate((group, scene)):  # As in `solve_exactly`, one inverse stands for every refit.
            misses = np.linalg.solve(inverse[np.ix_(out, out)], coefficients[out])
            scores[kind, at] = labels.targets[at] - misses[np.searchsorted(group, at)]
    scores[:, ~tested] = np.nan

    def errors(held_out: Floats) -> int:
        """Each is corrected by itself, or a raised rare class would win every picture that lost its neighbours."""
        logits = labels.task.fit_correction(held_out, labels.values).of(held_out[tested])
        return int((~labels.task.correct(logits, labels.values[tested])).sum())

    return errors(scores[0]), errors(scores[1]), int(tested.sum())
