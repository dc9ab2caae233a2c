"""What `check` found."""

from dataclasses import dataclass
from typing import Any

from visionkit.base.text import counted, printable, some_of
from visionkit.core.samples import Problem, Sample

FORMAT = 1
_UNEVEN = 5  # The largest class over the smallest.
_FEW = 10
_EXAMPLES = 3

Group = tuple[Sample, ...]


@dataclass(frozen=True, kw_only=True, slots=True)
class Doubt:
    """How a picture's label or tags compare with the best other answer, by a fit that never saw the picture.

    Attributes:
        sample: The picture, with its label.
        label_probability: The probability of that label. For tags, that the most doubtful one is right as it is.
        suggested_labels: The likeliest of the other classes, or all the tags that the picture would have instead.
        probability: The probability of that class. For tags, that one is missing or wrong.
    """

    sample: Sample
    label_probability: float
    suggested_labels: tuple[str, ...]
    probability: float

    @property
    def suggested(self) -> str:
        """The suggested class, or the suggested tags as text."""
        return ", ".join(self.suggested_labels) or "no tag"

    @property
    def missing(self) -> tuple[str, ...]:
        """What the suggestion adds."""
        return tuple(name for name in self.suggested_labels if name not in self.sample.labels)

    @property
    def wrong(self) -> tuple[str, ...]:
        """What the suggestion takes away."""
        return tuple(name for name in self.sample.labels if name not in self.suggested_labels)

    def __str__(self) -> str:
        name, wrong, missing = self.sample.name, ", ".join(self.wrong), ", ".join(self.missing)
        if wrong and missing:
            return f"{name} is labelled {wrong}, and looks like {missing} ({self.probability:.0%})"
        fault = f"lacks the tag {missing}" if missing else f"is wrongly tagged {wrong}"
        return f"{name} {fault} ({self.probability:.0%})"


@dataclass(frozen=True, kw_only=True, repr=False)
class Audit:
    """The result of `check`. Printing it gives a summary. Pictures that were reviewed earlier are not listed.

    Attributes:
        origin: Where the pictures came from.
        count: The number of readable pictures.
        class_counts: How many of them each class has.
        problems: Missing and unreadable files, and rows that can't be used.
        suspects: Labels that are probably wrong, the most doubtful first.
        ranking: Every label that could be tested, the most doubtful first.
        misfits: Pictures that are unlike all the classes, the strangest first.
        conflicts: Groups of copies with different labels.
        leaks: Copies, or pictures of one `group`, that lie in more than one split.
        copies: The other groups of copies. In every group, the largest picture comes first.
        tiny: Pictures that are far smaller than the others.
        blank: Pictures of one colour.
        skipped: Which checks could not be done, and why.
    """

    origin: str
    count: int
    class_counts: dict[str, int]
    problems: list[Problem]
    suspects: list[Doubt]
    ranking: list[Doubt]
    misfits: list[Sample]
    conflicts: list[Group]
    leaks: list[Group]
    copies: list[Group]
    tiny: list[Sample]
    blank: list[Sample]
    skipped: list[str]

    @property
    def imbalance(self) -> list[str]:
        """A sentence if the classes are very uneven, and one if some have too few pictures."""
        counts = {name: count for name, count in self.class_counts.items() if count}
        remarks = []
        if counts and max(counts.values()) >= _UNEVEN * min(counts.values()):
            most, least = max(counts, key=counts.__getitem__), min(counts, key=counts.__getitem__)
            remarks.append(
                f"The classes are uneven: {most} has {counts[most]:,} pictures and {least} has "
                f"{counts[least]:,}. Add pictures, or train with --balance weights."
            )
        if few := [f"{name} ({count})" for name, count in self.class_counts.items() if count < _FEW]:
            remarks.append(f"Classes with fewer than {_FEW} pictures: {some_of(few)}.")
        return remarks

    def to_dict(self) -> dict[str, Any]:
        """Everything, as plain data for JSON."""
        return {
            "format": FORMAT,
            "origin": self.origin,
            "count": self.count,
            "class_counts": self.class_counts,
            "imbalance": self.imbalance,
            "skipped": self.skipped,
            "problems": [
                {"name": each.name, "kind": each.kind, "reason": each.reason, "row": each.row} for each in self.problems
            ],
            "suspects": list(map(_plain_doubt, self.suspects)),
            "misfits": list(map(_plain, self.misfits)),
            "conflicts": [list(map(_plain, group)) for group in self.conflicts],
            "leaks": [list(map(_plain, group)) for group in self.leaks],
            "copies": [list(map(_plain, group)) for group in self.copies],
            "tiny": list(map(_plain, self.tiny)),
            "blank": list(map(_plain, self.blank)),
            "ranking": list(map(_plain_doubt, self.ranking)),
        }

    def __repr__(self) -> str:
        classes = some_of((f"{name} {count:,}" for name, count in self.class_counts.items()), 10)
        lines = [f"{counted(self.count, 'picture')} in {self.origin}: {classes or 'no labels'}"]
        lines += self.imbalance
        found = {heading: entries for heading, entries in self._lists().items() if entries}
        for heading, entries in found.items():
            lines += ["", f"{heading}: {len(entries):,}", *(f"  {entry}" for entry in entries[:_EXAMPLES])]
            lines += ["  ..."] * (len(entries) > _EXAMPLES)
        if not found:
            lines.append("The checks that were done found nothing." if self.skipped else "Nothing was found.")
        if self.skipped:
            lines += ["", *self.skipped]
        # A line break in a name must not forge a line of its own.
        return "\n".join(printable(line).replace("\n", r"\n") for line in lines)

    def _lists(self) -> dict[str, list[str]]:
        def names(groups: list[Group], fact: str) -> list[str]:
            return [
                some_of((f"{each.name} ({getattr(each, fact)})" if fact else each.name for each in group), 3)
                for group in groups
            ]

        return {
            "Left out": [str(problem) for problem in self.problems],
            "Probably wrong labels": list(map(str, self.suspects)),
            "Pictures that fit no class": [sample.name for sample in self.misfits],
            "Groups of copies with different labels": names(self.conflicts, "caption"),
            "Leaks between splits": names(self.leaks, "split"),
            "Groups of copies": names(self.copies, ""),
            "Tiny pictures": [sample.name for sample in self.tiny],
            "Blank pictures": [sample.name for sample in self.blank],
        }


def _plain(sample: Sample) -> dict[str, Any]:
    path = sample.path and str(sample.path)
    return {
        "name": sample.name,
        "path": path,
        "label": sample.label,
        "labels": list(sample.labels),
        "split": sample.split,
    }


def _plain_doubt(doubt: Doubt) -> dict[str, Any]:
    return _plain(doubt.sample) | {
        "label_probability": doubt.label_probability,
        "suggested": doubt.suggested,
        "suggested_labels": list(doubt.suggested_labels),
        "missing": list(doubt.missing),
        "wrong": list(doubt.wrong),
        "probability": doubt.probability,
    }
