"""Gather what the review page shows."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from visionkit.audit.findings import Audit, Doubt, Group
from visionkit.audit.label_errors import is_suspect
from visionkit.audit.places import Earlier
from visionkit.base.threads import map_in_threads
from visionkit.core.samples import Sample
from visionkit.data.dataset import ImageDataset
from visionkit.data.decisions import DECISIONS_FILE, FORMAT, TAGS_FORMAT
from visionkit.data.names import composed
from visionkit.data.reading import DecodedImages
from visionkit.errors import ImageError
from visionkit.pages.check import Section, Tile, write_page
from visionkit.pages.render import THUMBNAIL_SIDE, thumbnail

MOST_PICTURES, MOST_GROUPS, MOST_IN_A_GROUP = 200, 50, 6
_RUNNERS_UP = 30
_EXAMPLES, _EXAMPLE_SIZE, _LARGE_SIZE = 4, 160, 512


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
    ][:_RUNNERS_UP]
    sections = [
        singles(
            "suspects",
            "Probably wrong labels",
            "A model that never saw these pictures is sure of another answer. The most doubtful come first.",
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
            "The model leans to another answer here too, but most of these labels will be right.",
            runners_up,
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
        examples=_examples(pictures.dataset, audit.ranking, [*audit.suspects[:MOST_PICTURES], *runners_up]),
        multi_label=pictures.dataset.multi_label,
        earlier=[{"name": name, **asdict(each)} for name, each in earlier.decisions.items()],
        formats={"label": FORMAT, "labels": TAGS_FORMAT},
        file_name=earlier.path.name if earlier.path else DECISIONS_FILE,
        folder=str(earlier.path.parent) if earlier.path else None,
    )


def _variety(group: Group, earlier: Earlier) -> list[Sample]:
    """As many as are shown: first one of each label and split, or the cap could hide the odd one out."""
    firsts = {(sample.caption, sample.split): sample for sample in reversed(group)}.values()
    chosen = set(map(id, firsts))
    return sorted(group, key=lambda sample: (id(sample) not in chosen, earlier.settles(sample)))[:MOST_IN_A_GROUP]


def _examples(dataset: ImageDataset[Any], ranking: list[Doubt], shown: list[Doubt]) -> dict[str, list[str]]:
    """For each class or tag in dispute, the pictures that most surely have it."""

    def surest(name: str) -> list[str]:
        having = (each for each in reversed(ranking) if name in each.sample.labels and not is_suspect(each))
        pictures = (_picture(dataset, each.sample, _EXAMPLE_SIZE)[0] for each in islice(having, _EXAMPLES))
        return list(filter(None, pictures))

    disputed = sorted({name for doubt in shown for name in (*doubt.wrong, *doubt.missing)})
    return dict(zip(disputed, map_in_threads(surest, disputed), strict=True))


def _tile(dataset: ImageDataset[Any], finding: Sample | Doubt) -> Tile:
    sample, doubt = (finding.sample, finding) if isinstance(finding, Doubt) else (finding, None)
    picture, size = _picture(dataset, sample, _LARGE_SIZE if doubt else THUMBNAIL_SIDE)
    return Tile(
        name=composed(sample.name),
        labels=sample.labels if sample.labelled else None,
        caption=sample.caption,
        detail=", ".join(filter(None, [sample.split, size])),
        picture=picture,
        suggested=doubt.suggested_labels if doubt else None,
        missing=doubt.missing if doubt else (),
        wrong=doubt.wrong if doubt else (),
        probability=doubt.probability if doubt else None,
    )


def _picture(dataset: ImageDataset[Any], sample: Sample, size: int) -> tuple[str | None, str]:
    """A thumbnail, and the full size as text."""
    alone = dataset.subset([])
    alone.samples = [sample]
    try:
        image = alone.read(0, (size, size))
    except ImageError:
        return None, "unreadable"
    return thumbnail(image, size), "{}×{}".format(*image.info.get("full_size", image.size))
