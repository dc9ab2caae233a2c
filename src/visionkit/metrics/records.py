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
    """

    precision: float | None
    recall: float | None
    f1: float | None
    support: int


@dataclass(frozen=True, kw_only=True)
class Confusion:
    """`count` pictures of the class `truth` were taken for `predicted`."""

    truth: str
    predicted: str
    count: int


@dataclass(frozen=True, kw_only=True)
class WrongAnswer:
    """The picture at `index` of the evaluation is `truth`, but `predicted` was given `probability`."""

    index: int
    name: str
    truth: str
    predicted: str
    probability: float


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """Answering only at a probability of `threshold` or more answers `share` of the pictures at `accuracy`.

    Where nothing can be answered, `share` is 0 and the other two are `None`.
    """

    share: float
    threshold: float | None
    accuracy: float | None
