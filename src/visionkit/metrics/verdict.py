"""What the scores come to in plain words, and what to do next."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from visionkit.base.files import StrPath
from visionkit.metrics.evaluation import Evaluation

_GOOD, _USEFUL = 0.93, 0.75

_CHECK = "visionkit check {data}"
_EVALUATE = "visionkit evaluate {model} NEW_PICTURES"
_RETRAIN = "visionkit train {data} --out NEW_MODEL"
_PREDICT = "visionkit predict {model} NEW_PICTURES --csv predictions.csv"


@dataclass(frozen=True)
class Verdict:
    """`command` does `next_step`. Its words in capitals are for the reader to fill in."""

    tone: Literal["good", "mixed", "bad"]
    title: str
    next_step: str
    command: str


_NO_SCORE = Verdict(
    "mixed", "This model has no score yet.", "Label some pictures that it has not seen, and score it.", _EVALUATE
)
# The gravest first.
_BY_CAUTION = {
    "not-learning": Verdict("bad", "Don't rely on this model.", "Look for wrong labels and broken pictures.", _CHECK),
    "overlap": Verdict(
        "mixed", "This score flatters the model.", "Score the model on pictures that it has never met.", _EVALUATE
    ),
    "too-few": Verdict(
        "mixed",
        "There are too few pictures to tell how good this model is.",
        "Label more pictures, and score it on those.",
        _EVALUATE,
    ),
    "repeated-scenes": Verdict(
        "mixed",
        "Expect less than this score on new scenes.",
        "Take pictures on another day or in another place, label them, and score it on those.",
        _EVALUATE,
    ),
    "shift": Verdict(
        "mixed",
        "These pictures are unlike those that the model learned from.",
        "Add pictures like these to the training pictures, and train again.",
        "visionkit train TRAINING_PICTURES --out NEW_MODEL",
    ),
    "rare-class": Verdict(
        "mixed",
        "Don't rely on this model for its rare classes yet.",
        "Add pictures of the rare classes, and train again.",
        _RETRAIN,
    ),
}


def verdict(
    evaluation: Evaluation | None, *, data: str, model: StrPath | None, in_training: bool, tried_best: bool
) -> Verdict:
    """`data` is where the pictures are: those trained on, or else those scored."""
    found = _judged(evaluation, try_best=in_training and not tried_best)
    places = {"data": _argument(data, "PICTURES"), "model": _argument(model, "MODEL")}
    # Test pictures must never be offered for training.
    if found.command.startswith(_RETRAIN) and not in_training:
        places["data"] = "TRAINING_PICTURES"
    return Verdict(found.tone, found.title, found.next_step, found.command.format_map(places))


def _judged(evaluation: Evaluation | None, *, try_best: bool) -> Verdict:
    if evaluation is None or not evaluation.measured:
        return _NO_SCORE
    kinds = {caution.kind for caution in evaluation.cautions}
    # One class that fails must not hide behind a large one that doesn't.
    score = min(evaluation.score, evaluation.macro_f1)
    if evaluation.score < _USEFUL:  # Then the rare classes are the lesser worry.
        kinds.discard("rare-class")
    if cautioned := [found for kind, found in _BY_CAUTION.items() if kind in kinds]:
        return cautioned[0]
    if score >= _GOOD:
        return Verdict("good", "This model works well on pictures like these.", "Use it.", _PREDICT)
    step = ("Look for wrong labels, and add pictures of the weakest classes.", _CHECK)
    if try_best:
        step = ("Try the slower, stronger recipe.", f"{_RETRAIN} --quality best")
    if score >= _USEFUL:
        return Verdict("mixed", "This model is useful, but makes mistakes.", *step)
    return Verdict("bad", "This model is often wrong.", *step)


def _argument(path: StrPath | None, placeholder: str) -> str:
    """No quoting is safe in every shell, so a path with any special sign is left for the reader to fill in."""
    text = Path(path or "").as_posix()
    if not (path and re.fullmatch(r"[\w./][\w./: -]*", text) and Path(path).exists()):
        return placeholder
    return f'"{text}"' if " " in text else text
