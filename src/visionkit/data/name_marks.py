"""Pictures whose names say that they were made from one original, as `a.jpg`, `a_aug3.jpg` and `a - Copy.jpg`."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence

from visionkit.core.samples import Sample
from visionkit.data.names import PICTURE_SUFFIX, folded, without_suffix

_COPY = r"copy|kopie|copie|copia|cópia|копия|副本|コピー|복사본"
_CHANGE = (
    r"aug(?:ment(?:ed|ation)?)?|[hv]?flip(?:ped)?(?:[ _-]?(?:h|v|lr|ud|horizontal|vertical))?|mirror(?:ed)?"
    r"|rot(?:ated?|ation)?|crop(?:ped)?|zoom(?:ed)?|shift(?:ed)?|resized|edited|blur(?:red)?|noisy?|noise|bright(?:ness)?"
    r"|burst|orig(?:inal)?"
)
_MARKS = re.compile(
    r"(?:_(?:jpe?g|png|bmp|webp|tiff?))?\.rf\.[0-9a-z]{6,}$"  # Roboflow
    rf"|{PICTURE_SUFFIX}_[0-9a-f-]{{36}}$|^.+?_original_(?=.+_[0-9a-f-]{{36}}$)"  # Augmentor
    rf"|[ ._-]+(?:{_COPY}|{_CHANGE})(?:[ _-]*\d{{1,3}}| ?\(\d+\))?$"
    r"|^(?:copy (?:\(\d+\) )?of |(?:aug(?:mented)?\d*|flipped|mirrored|rotated|cropped)[_-])"
)


def originals(samples: Sequence[Sample]) -> list[Hashable | None]:
    """A key for each picture, shared with the others from its original; None if its name tells nothing."""
    places = [folded(without_suffix(sample.name)).rpartition("/")[::2] for sample in samples]
    stems = [_unmarked(name, sample.labels) for (_, name), sample in zip(places, samples, strict=True)]
    plain = defaultdict(set)
    for (folder, name), stem, sample in zip(places, stems, samples, strict=True):
        if name == stem:
            plain[stem, sample.labels].add(folder)
    keys: list[Hashable | None] = []
    marked = set()
    for (folder, name), stem, sample in zip(places, stems, samples, strict=True):
        # Several folders may each have a `1.jpg`.
        keys.append((stem, sample.labels, folder if len(plain[stem, sample.labels]) > 1 else None))
        if name != stem:
            marked.add(keys[-1])
    return [key if key in marked else None for key in keys]


def _unmarked(name: str, labels: tuple[str, ...]) -> str:
    """In a class named `blur`, that word is no mark. Neither is one in `cat_aug7`, where only the class is left."""
    while found := _MARKS.search(name):
        rest, word = name[: found.start()] + name[found.end() :], found[0].strip(" ._-()0123456789")
        if not rest or any(rest == label or word in label for label in map(folded, labels)):
            break
        name = rest
    return name
