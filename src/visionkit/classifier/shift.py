"""Whether a batch lies further from the training pictures than the held-out ones did."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.core.cautions import Caution
from visionkit.metrics.intervals import wilson

Quantiles = NDArray[Any]
"""The held-out pictures' unfamiliarity, at even steps from the least to the greatest."""

_FAR = 0.9
# Three times the usual tenth: a batch is often of one class, and the held-out pictures were only a sample.
_TOO_MANY = 0.3
_STANDARD_DEVIATIONS = 3


def shift_cautions(distances: Sequence[float], held_out: Quantiles | None) -> list[Caution]:
    """The smaller the batch, the more of it must be far. Fewer than four pictures never are enough."""
    if held_out is None or not distances:
        return []
    share = float(np.mean(np.array(distances) > np.quantile(held_out, _FAR)))
    if wilson(share, len(distances), _STANDARD_DEVIATIONS)[0] <= _TOO_MANY:
        return []
    message = (
        f"These pictures differ from those trained on: {share:.0%} of them are far from the training pictures, "
        f"against {1 - _FAR:.0%} of the held-out ones. The held-out score doesn't apply to them. "
        "Label some, and train on those too."
    )
    return [Caution("shift", message)]
