"""One range for a whole set of 16-bit pictures."""

import threading
from collections.abc import Sequence

from visionkit.base.threads import map_in_threads
from visionkit.core.samples import Sample
from visionkit.data.decode import Decoding, deep_peak
from visionkit.errors import ImageError

_USUAL_WHITES = (255, 1023, 4095, 16383)
_PROBES = 128
_measuring = threading.Lock()


class LazyDecoding:
    """A set's decoding, measured on first use and shared by all its subsets."""

    def __init__(self, decoding: Decoding, unmeasured: Sequence[Sample] = ()) -> None:
        self._decoding = decoding
        self._unmeasured = unmeasured if decoding.white_level is None else ()

    def get(self) -> Decoding:
        with _measuring:
            if self._unmeasured:
                white = _white_level(self._unmeasured)
                self._decoding = Decoding(background=self._decoding.background, white_level=white)
                self._unmeasured = ()
        return self._decoding


def _white_level(samples: Sequence[Sample]) -> int | None:
    """The smallest usual range that holds the set's brightest pixel. A few headers rule most sets out."""
    possible = [sample for sample in samples if not sample.name.lower().endswith((".jpg", ".jpeg"))]
    if all(_peak(sample) is None for sample in possible[:: len(possible) // _PROBES + 1]):
        return None
    brightest = 0
    for peak in map_in_threads(_peak, possible):
        brightest = max(brightest, peak or 0)
        if brightest > _USUAL_WHITES[-1]:
            return None
    return next(white for white in _USUAL_WHITES if brightest <= white)


def _peak(sample: Sample) -> int | None:
    try:
        return deep_peak(sample.source)
    except ImageError:
        return None  # Reported when the picture is read.
