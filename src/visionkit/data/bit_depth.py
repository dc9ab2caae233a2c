"""One range for a whole set of 16-bit pictures."""

import threading
from collections.abc import Sequence

from visionkit.base.progress import say
from visionkit.base.text import some_of
from visionkit.base.threads import map_in_threads
from visionkit.core.samples import Sample
from visionkit.data.decode import Decoding, deep_peak
from visionkit.errors import ImageError

_USUAL_WHITES = (255, 1023, 4095, 16383)
_PROBES = 128
_PICTURES_PER_OUTLIER = 50
_FEWEST_WITH_OUTLIER = 4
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
    """The smallest usual range that holds the set, but for a few odd pictures. A few headers rule most sets out."""
    possible = [sample for sample in samples if not sample.name.lower().endswith((".jpg", ".jpeg"))]
    if all(_peak(sample) is None for sample in possible[:: len(possible) // _PROBES + 1]):
        return None
    spared = max(len(possible) >= _FEWEST_WITH_OUTLIER, len(possible) // _PICTURES_PER_OUTLIER)
    peaks, beyond = [], 0
    for sample, peak in zip(possible, map_in_threads(_peak, possible), strict=True):
        if peak is not None:
            peaks.append((peak, sample.name))
            beyond += peak > _USUAL_WHITES[-1]
        if beyond > spared:
            return None
    brightest, _ = sorted(peaks)[-1 - spared if len(peaks) >= _FEWEST_WITH_OUTLIER * spared else -1]
    white = next((white for white in _USUAL_WHITES if brightest <= white), None)
    if white and (odd := [name for peak, name in peaks if peak > white]):
        say(f"White is {white:,} in this set. {some_of(odd)} has higher values, which become white (--white-level).")
    return white


def _peak(sample: Sample) -> int | None:
    try:
        return deep_peak(sample.source)
    except ImageError:
        return None  # Reported when the picture is read.
