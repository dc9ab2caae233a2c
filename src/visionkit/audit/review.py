"""Gather what the review page shows."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from visionkit.audit.findings import Audit, Doubt, Group
from visionkit.audit.label_errors import is_suspect
from visionkit.audit.places import Earlier
from visionkit.base.threads import map_in_threads
from visionkit.core.samples import Sample
from visionkit.data.dataset import ImageDataset
from visionkit.data.decisions import DECISIONS_FILE, FORMAT
from visionkit.data.names import composed
from visionkit.data.reading import DecodedImages
from visionkit.errors import ImageError
from visionkit.pages.check import Section, Tile, write_page
from visionkit.pages.render import THUMBNAIL_SIDE, thumbnail

MOST_PICTURES, MOST_GROUPS, MOST_IN_A_GROUP = 200, 50, 6
_RUNNERS_UP = 30


def with_samples(dataset: ImageDataset[Any], samples: Sequence[Sample]) -> ImageDataset[Any]:
    """Other samples, read in the same way."""
    other = dataset.subset([])
    other.samples = samples
    return other


def write_review(path: Path, audit: Audit, pictures: DecodedImages, earlier: Earlier) -> None:
    def tile(finding: Sample | Doubt) -> Tile:
        return _tile(pictures.dataset, finding)

    def singles(key: str, title: str, advice: str, found: Sequence[Sample | Doubt]) -> Section:
        tiles = list(map_in_threads(tile, found[:MOST_PICTURES]))
        return Section(key=key, title=title, advice=advice, total=len(found), tiles=tiles)

    def grouped(key: str, title: str, advice: str, found: list[Group]) -> Section:
        groups = [(list(map_in_threads(tile, _variety(group, earlier))), len(group)) for group in found[:MOST_GROUPS]]
        return Section(key=key, title=title, advice=advice, total=len(found), groups=groups)

    without_label = {
        problem.name: Sample(path=problem.path, label=None, name=problem.name)
        for problem in audit.problems
        if problem.path and problem.kind in ("conflict", "unlabelled")
    }
    runners_up = [
        doubt for doubt in audit.ranking if doubt.probability > doubt.label_probability and not is_suspect(doubt)
    ]
    sections = [
        singles(
            "suspects",
            "Probably wrong labels",
            "A model that never saw these pictures is sure of another class. The most doubtful come first.",
            audit.suspects,
        ),
        grouped(
            "conflicts",
            "Copies with different labels",
            "Relabel or drop the wrong ones. Training leaves out identical files until their labels agree.",
            audit.conflicts,
        ),
        grouped(
            "leaks",
            "Leaks between splits",
            "Copies, or pictures of one group, in two splits make the score look too good. Drop them from one.",
            audit.leaks,
        ),
        singles("misfits", "Fit no class", "These are unlike the rest. Drop what doesn't belong.", audit.misfits),
        singles(
            "unlabelled",
            "No label, or two",
            "These are left out until you give them one label.",
            list(without_label.values()),
        ),
        singles("blank", "Blank", "These are of one colour.", audit.blank),
        singles("tiny", "Tiny", "These are far smaller than the rest.", audit.tiny),
        grouped(
            "copies",
            "Copies",
            "Mostly harmless, because a split keeps copies together. The largest comes first.",
            audit.copies,
        ),
        singles(
            "runners-up",
            "Next most doubtful",
            "The model leans to another class here too, but most of these labels will be right.",
            runners_up[:_RUNNERS_UP],
        ),
    ]
    write_page(
        path,
        origin=audit.origin,
        count=audit.count,
        class_counts=audit.class_counts,
        notes=[*audit.skipped, *audit.imbalance],
        left_out=[(problem.name, problem.reason) for problem in audit.problems],
        sections=[section for section in sections if section.total],
        earlier={
            "format": FORMAT,
            "decisions": [{"name": name, **asdict(each)} for name, each in earlier.decisions.items()],
        },
        file_name=earlier.path.name if earlier.path else DECISIONS_FILE,
        folder=str(earlier.path.parent) if earlier.path else None,
    )


def _variety(group: Group, earlier: Earlier) -> list[Sample]:
    """As many as are shown: first one of each label and split, or the cap could hide the odd one out."""
    firsts = {(sample.label, sample.split): sample for sample in reversed(group)}.values()
    chosen = set(map(id, firsts))
    return sorted(group, key=lambda sample: (id(sample) not in chosen, earlier.settles(sample)))[:MOST_IN_A_GROUP]


def _tile(dataset: ImageDataset[Any], finding: Sample | Doubt) -> Tile:
    sample, doubt = (finding.sample, finding) if isinstance(finding, Doubt) else (finding, None)
    try:
        image = with_samples(dataset, [sample]).read(0, (THUMBNAIL_SIDE, THUMBNAIL_SIDE))
        picture, size = thumbnail(image), "{}×{}".format(*image.info.get("full_size", image.size))
    except ImageError:
        picture, size = None, "unreadable"
    return Tile(
        name=composed(sample.name),
        label=sample.label,
        detail=", ".join(filter(None, [sample.split, size])),
        picture=picture,
        suggested=doubt.suggested if doubt else None,
        probability=doubt.probability if doubt else None,
    )
