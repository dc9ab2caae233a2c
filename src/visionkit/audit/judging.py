"""The checks that need features: wrong labels, and pictures that fit no class."""

import numpy as np

from visionkit.audit.findings import Doubt
from visionkit.base.threads import chunks
from visionkit.base.vectors import at_most
from visionkit.classifier.familiarity import MOST_FITTED, familiarity_from_held_out
from visionkit.data.reading import Pictures
from visionkit.data.rows import Rows
from visionkit.data.samples import Sample
from visionkit.data.splits import fold_indices
from visionkit.features.embedding import views_of
from visionkit.features.head import Head
from visionkit.metrics.calibration import fit_temperature, softmax

# The suggested class must be this many times as likely as the label, and likelier than all the rest.
_SUSPECT_ODDS, _SUSPECT_PROBABILITY = 10, 0.5
_MISFIT_DEVIATIONS = 3
_USUAL_SHARE = 0.9
_FOLDS = 4
_CHUNK = 2048


def ranked_doubts(head: Head, pictures: Pictures) -> list[Doubt]:
    """Every tested label, by how far the best other class outscores it."""
    if not len(head.tested):
        return []
    dataset = pictures.dataset
    labels = dataset.labels[head.tested]
    temperature = fit_temperature(head.held_out, labels)
    doubts = []
    for chunk in chunks(range(len(labels)), _CHUNK):
        probabilities = softmax(head.held_out[chunk] / temperature)
        for at, row in zip(chunk, probabilities, strict=True):
            of_label, row[labels[at]] = float(row[labels[at]]), -1
            doubts.append(
                Doubt(
                    sample=dataset.samples[head.tested[at]],
                    label_probability=of_label,
                    suggested=dataset.classes[row.argmax()],
                    probability=float(row.max()),
                )
            )
    return sorted(doubts, key=lambda doubt: doubt.label_probability / max(doubt.probability, 1e-300))


def is_suspect(doubt: Doubt) -> bool:
    return doubt.probability > max(_SUSPECT_ODDS * doubt.label_probability, _SUSPECT_PROBABILITY)


def find_misfits(rows: Rows, pictures: Pictures) -> list[Sample] | None:
    """The pictures far from all the others, the farthest first. None if there are too few to tell."""
    # What a picture shows tells a stranger better than its texture, which the head may prefer.
    views = views_of([rows], at_most(MOST_FITTED, len(pictures)))
    view = next(view for view in views if view.name == "object")
    fold_of = fold_indices(pictures.dataset.labels, pictures.groups, pictures.digests, _FOLDS, 0)
    distances = np.zeros(len(pictures))
    # Strangers of one kind make each other familiar, so the second round learns without the farthest.
    for _ in range(2):
        usual = distances <= np.quantile(distances, _USUAL_SHARE)
        for fold in range(_FOLDS):
            inside, outside = np.flatnonzero(fold_of == fold), np.flatnonzero(usual & (fold_of != fold))
            if not len(inside) or not len(outside):
                return None
            fitted, held = (view.of([rows], at[at_most(MOST_FITTED, len(at))]) for at in (outside, inside))
            if (familiarity := familiarity_from_held_out(fitted, held)) is None:
                return None
            for chunk in chunks(inside, _CHUNK):
                # The threshold is undone, because the fold's own strangers have raised it.
                distances[chunk] = familiarity.unfamiliarity(view.of([rows], chunk)) * familiarity.threshold
    median = np.median(distances)
    deviation = 1.48 * np.median(np.abs(distances - median))  # A standard deviation, unmoved by misfits.
    limit = median + _MISFIT_DEVIATIONS * deviation
    return [pictures.dataset.samples[at] for at in np.argsort(-distances) if distances[at] > limit]
