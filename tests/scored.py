"""A made-up evaluation and history, for tests of what shows them."""

import numpy as np

from visionkit import Epoch, Evaluation, History
from visionkit.core.cautions import Caution

HISTORY = History(
    epochs=tuple(
        Epoch(
            number=number,
            step=10 * number,
            loss=1 / number,
            accuracy=1 - 0.5 / number,
            val_loss=1.5 / number,
            val_accuracy=0.9 - 0.5 / number,
            learning_rate=0.1,
            seconds=1,
        )
        for number in (1, 2, 4)
    ),
    running_loss=((5, 1.2), (15, 0.6)),
)


def evaluation_of(classes, caveat="", **rest):
    """Five pictures of each class, about two thirds of them right."""
    rng = np.random.default_rng(0)
    truth = np.arange(5 * len(classes)) % len(classes)
    weights = rng.random((len(truth), len(classes)))
    weights[np.arange(len(truth)), truth] += rng.choice([0, 1, 3], len(truth))
    probabilities = weights / weights.sum(axis=1, keepdims=True)
    names = [f"{index}.jpg" for index in range(len(truth))]
    rest.setdefault("cautions", [Caution("overlap", caveat)] if caveat else [])
    return Evaluation(classes=classes, truth=truth, probabilities=probabilities, names=names, **rest)
