"""One pass over a dataset that reports what is wrong with it."""

from pathlib import Path
from typing import Any

import numpy as np

from visionkit.audit.findings import Audit, Doubt, Group
from visionkit.audit.image_quality import blank_pictures, groups_by, has_two_labels, spans_splits, tiny_pictures
from visionkit.audit.label_errors import find_misfits, is_suspect, ranked_doubts
from visionkit.audit.places import earlier_decisions, require_free
from visionkit.audit.review import write_review
from visionkit.backbones.builtin import MOBILENET
from visionkit.backbones.catalogue import at_size
from visionkit.backbones.embedding import read_without_labels
from visionkit.backbones.extractor import Extractor
from visionkit.base.files import StrPath
from visionkit.base.text import counted
from visionkit.core.policy import usual_preset
from visionkit.core.samples import Sample
from visionkit.data.dataset import ImageDataset
from visionkit.data.opening import open_dataset
from visionkit.data.reading import DecodedImages, usual_size
from visionkit.errors import WeightsError
from visionkit.heads.kernel import Labels, fit_head

_BOTH_SKIPPED = "Wrong labels and pictures that fit no class were not looked for"
_TOO_FEW_CLASSES = f"{_BOTH_SKIPPED}: that takes readable pictures of at least two classes."


def check(data: ImageDataset[Any] | StrPath, *, page: StrPath | None = None, weights: StrPath | None = None) -> Audit:
    """Look for unusable files, wrong labels or tags, copies, leaks, and pictures that don't belong.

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
    if not has_two_labels(dataset.samples):
        return read_without_labels(dataset, None), None, [_TOO_FEW_CLASSES]
    preset = usual_preset(usual_size(dataset.splits.get("train", dataset)))
    try:
        extractor = Extractor(at_size(MOBILENET, preset.input_shape[1:]), preset, weights)
    except WeightsError as error:
        remedy = "" if weights else " Connect to the internet once, or pass --weights (weights=)."
        return read_without_labels(dataset, None), None, [f"{_BOTH_SKIPPED}. {error.cause}{remedy}"]
    return read_without_labels(dataset, preset), extractor, []


def _judge(pictures: DecodedImages, extractor: Extractor, skipped: list[str]) -> tuple[list[Doubt], list[Sample]]:
    """The ranked labels and the misfits. What can't be done is added to `skipped`."""
    if not has_two_labels(pictures.dataset.samples):
        skipped.append(_TOO_FEW_CLASSES)
        return [], []
    if not (labelled := pictures.dataset.labelled).all():
        pictures = pictures.subset(np.flatnonzero(labelled))
    rows = extractor.features(pictures)
    dataset, groups = pictures.dataset, pictures.groups
    head = fit_head([rows], Labels(dataset.task, len(dataset.classes), dataset.labels, groups, groups), test_all=True)
    if untested := int(np.isnan(head.held_out[:, 0]).sum()):
        skipped.append(
            f"{counted(untested, 'label')} could not be tested: a class needs pictures that are not all "
            "copies of each other, or of one group."
        )
    misfits = find_misfits(rows, pictures)
    if misfits is None:
        skipped.append("Pictures that fit no class were not looked for: that takes about 100 different pictures.")
    return ranked_doubts(head.held_out, dataset), misfits or []
