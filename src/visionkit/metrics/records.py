"""The parts of an evaluation."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ClassScore:
    """How one class did.

    Attributes:
        precision: Share of the answers of this class that were right; `None` if it was never the answer.
        recall: Share of its pictures that were found; `None` if it is untested, having no pictures.
        f1: Their harmonic mean; `None` if it is untested.
        support: The number of its pictures.
        false_alarms: Share of the other pictures that were taken for it; `None` if there are none.
        roc_auc: How often one of its pictures gets a higher probability than another picture; 0.5 is guessing.
        average_precision: The area under its precision-recall curve. Both need pictures with it and without.
        threshold: The probability from which it is the answer, if it has one.
    """

    precision: float | None
    recall: float | None
    f1: float | None
    support: int
    false_alarms: float | None
    roc_auc: float | None
    average_precision: float | None
    threshold: float | None


@dataclass(frozen=True, kw_only=True)
class Confusion:
    """`count` pictures of the class `truth` were taken for `predicted`."""

    truth: str
    predicted: str
    count: int


@dataclass(frozen=True, kw_only=True)
class WrongAnswer:
    """The picture at `index` of the evaluation is `truth`, but `predicted` was given `probability`.

    Several tags are joined by commas. `at_fault` is the class that was wrongly given, or else the tag that was missed.
    """

    index: int
    name: str
    truth: str
    predicted: str
    probability: float
    at_fault: str


@dataclass(frozen=True, kw_only=True)
class OperatingPoint:
    """What answering one class from a probability of `threshold` up finds, and what it costs. See `ClassScore`."""

    threshold: float
    recall: float
    precision: float
    false_alarms: float


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """Answering only at a probability of `threshold` or more answers `share` of the pictures at `accuracy`.

    Where nothing can be answered, `share` is 0 and the other two are `None`.
    """

    share: float
    threshold: float | None
    accuracy: float | None
