"""How far a share that was counted on a sample may lie from the truth."""

import math

_Z_95 = 1.959963984540054


def wilson(share: float, count: int, z: float = _Z_95) -> tuple[float, float]:
    """Wilson's confidence interval, `z` standard deviations to each side."""
    weight = z**2 / count
    centre = (share + weight / 2) / (1 + weight)
    reach = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    # Rounding must not push an end past 0, 1 or the share itself.
    return min(share, max(0.0, centre - reach)), max(share, min(1.0, centre + reach))
