"""One pass over a dataset that reports what is wrong with it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from visionkit.audit.findings import Audit, Doubt, Group
from visionkit.audit.image_quality import blank_pictures, groups_by, has_two_labels, spans_splits, tiny_pictures
from visionkit.audit.label_errors import find_misfits, is_suspect, ranked_doubts
from visionkit.audit.places import earlier_decisions, require_free
from visionkit.audit.review import with_samples, write_review
from visionkit.backbones.extractor import MOBILENET, Extractor, backbone_preset, working_side
from visionkit.base.files import StrPath
from visionkit.base.text import counted
from visionkit.core.samples import Sample
from visionkit.data.dataset import ImageDataset
from visionkit.data.opening import open_dataset
from visionkit.data.reading import DecodedImages, read_pictures, usual_size
from visionkit.errors import WeightsError
from visionkit.heads.kernel import fit_head
from visionkit.transforms import Preset

_BOTH_SKIPPED = "Wrong labels and pictures that fit no class were not looked for"
_TOO_FEW_CLASSES = f"{_BOTH_SKIPPED}: that takes readable pictures of at least two classes."


def check(data: ImageDataset[Any] | StrPath, *, page: StrPath | None = None, weights: StrPath | None = None) -> Audit:
    """Look for unusable files, wrong labels, copies, leaks, and pictures that don't belong.

    No picture is moved or changed. The features stay in the cache, where training finds them.

    Args:
        data: A dataset, or a path for `open_dataset`.
        page: Where to write the review page. Only an earlier review page is ever replaced.
        weights: A file or folder of downloaded weights, as in `Trainer`. Without weights, the checks that
            need them are skipped, and `skipped` says so.

    Raises:
        StorageError: `page` is taken by another file.
    """
    if page is not None:
        require_free(Path(page))
    dataset = data if isinstance(data, ImageDataset) else open_dataset(data)
    earlier = earlier_decisions(dataset)
    pictures, extractor, skipped = _read(dataset, None if weights is None else Path(weights))
    ranking, misfits = _judge(pictures, extractor, skipped) if extractor else ([], [])

    def unsettled(samples: list[Sample]) -> list[Sample]:
        return [sample for sample in samples if not earlier.settles(sample)]

    def open_groups(groups: list[Group]) -> list[Group]:
        return [group for group in groups if not all(map(earlier.settles, group))]

    ranking = [doubt for doubt in ranking if not earlier.settles(doubt.sample)]
    copies = open_groups(groups_by(pictures.copies, pictures))
    audit = Audit(
        origin=dataset.origin,
        count=len(pictures),
        class_counts=pictures.dataset.class_counts,
        problems=pictures.dataset.problems,
        suspects=list(filter(is_suspect, ranking)),
        ranking=ranking,
        misfits=unsettled(misfits),
        conflicts=list(filter(has_two_labels, copies)),
        leaks=list(filter(spans_splits, open_groups(groups_by(pictures.groups, pictures)))),
        copies=[group for group in copies if not has_two_labels(group) and not spans_splits(group)],
        tiny=unsettled(tiny_pictures(pictures)),
        blank=unsettled(blank_pictures(pictures)),
        skipped=skipped,
    )
    if page is not None:
        write_review(Path(page), audit, pictures, earlier)
    return audit


def _read(dataset: ImageDataset[Any], weights: Path | None) -> tuple[DecodedImages, Extractor | None, list[str]]:
    """The pictures as the default training reads them, with its backbone or with why there is none."""
    if not _has_two_classes(dataset):
        return _read_all(dataset, None), None, [_TOO_FEW_CLASSES]
    side = working_side(usual_size(dataset.splits.get("train", dataset)))
    preset = backbone_preset(side)
    try:
        extractor = Extractor(MOBILENET, preset, side, weights)
    except WeightsError as error:
        remedy = "" if weights else " Connect to the internet once, or pass --weights (weights=)."
        return _read_all(dataset, None), None, [f"{_BOTH_SKIPPED}. {error.cause}{remedy}"]
    return _read_all(dataset, preset), extractor, []


def _read_all(dataset: ImageDataset[Any], preset: Preset | None) -> DecodedImages:
    """Reading leaves out copies with two labels, which are what we look for. So it is shown no labels."""
    hidden = [replace(sample, label=None) for sample in dataset.samples]
    labelled = dict(zip(map(id, hidden), dataset.samples, strict=True))
    pictures = read_pictures(with_samples(dataset, hidden), preset)
    readable = [labelled[id(sample)] for sample in pictures.dataset.samples]
    return replace(pictures, dataset=with_samples(pictures.dataset, readable))


def _judge(pictures: DecodedImages, extractor: Extractor, skipped: list[str]) -> tuple[list[Doubt], list[Sample]]:
    """The ranked labels and the misfits. What can't be done is added to `skipped`."""
    if not _has_two_classes(pictures.dataset):
        skipped.append(_TOO_FEW_CLASSES)
        return [], []
    if (labels := pictures.dataset.labels).min() < 0:
        pictures = pictures.subset(np.flatnonzero(labels >= 0))
    rows = extractor.features(pictures)
    head = fit_head([rows], pictures, test_all=True)
    if untested := len(pictures) - len(head.tested):
        skipped.append(
            f"{counted(untested, 'label')} could not be tested: a class needs pictures that are not all "
            "copies of each other, or of one group."
        )
    misfits = find_misfits(rows, pictures)
    if misfits is None:
        skipped.append("Pictures that fit no class were not looked for: that takes about 100 different pictures.")
    return ranked_doubts(head, pictures), misfits or []


def _has_two_classes(dataset: ImageDataset[Any]) -> bool:
    return sum(map(bool, dataset.class_counts.values())) > 1
