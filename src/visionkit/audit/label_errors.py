"""The checks that need features: wrong labels, and pictures that fit no class."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.audit.findings import Doubt
from visionkit.audit.tag_errors import ranked_tag_doubts
from visionkit.base.threads import chunks
from visionkit.base.vectors import at_most
from visionkit.core.calibration import fit_temperature, softmax
from visionkit.core.samples import Sample
from visionkit.core.task import MULTI_LABEL, SINGLE_LABEL
from visionkit.data.dataset import ImageDataset
from visionkit.data.reading import DecodedImages
from visionkit.data.splits import fold_indices
from visionkit.heads.embedding import Indexable, views_of
from visionkit.heads.familiarity import FEWEST_HELD_OUT, MOST_FITTED, familiarity_from_held_out, sample_for_familiarity

# The suggested class must be this many times as likely as the label, and likelier than all the rest.
_SUSPECT_ODDS, _SUSPECT_PROBABILITY = 10, 0.5
_MISFIT_DEVIATIONS = 3
_USUAL_SHARE = 0.9
_FOLDS = 4
_CHUNK = 2048


def ranked_doubts(held_out: NDArray[Any], dataset: ImageDataset[Any]) -> list[Doubt]:
    """Every label that has held-out scores, the most doubtful first."""
    tested = np.flatnonzero(~np.isnan(held_out[:, 0]))
    rank = {SINGLE_LABEL: _ranked_class_doubts, MULTI_LABEL: ranked_tag_doubts}[dataset.task]
    return rank(held_out[tested], dataset.subset(tested)) if len(tested) else []


def _ranked_class_doubts(held_out: NDArray[Any], dataset: ImageDataset[Any]) -> list[Doubt]:
    """By how far the best other class outscores the label."""
    labels = dataset.labels
    temperature = fit_temperature(held_out, labels)
    doubts = []
    for chunk in chunks(range(len(labels)), _CHUNK):
        for at, row in zip(chunk, softmax(held_out[chunk] / temperature), strict=True):
            of_label, row[labels[at]] = float(row[labels[at]]), -1
            doubts.append(
                Doubt(
                    sample=dataset.samples[at],
                    label_probability=of_label,
                    suggested_labels=(dataset.classes[row.argmax()],),
                    probability=float(row.max()),
                )
            )
    return sorted(doubts, key=lambda doubt: doubt.label_probability / max(doubt.probability, 1e-300))


def is_suspect(doubt: Doubt) -> bool:
    return doubt.probability > max(_SUSPECT_ODDS * doubt.label_probability, _SUSPECT_PROBABILITY)


def find_misfits(rows: Mapping[str, Indexable], pictures: DecodedImages) -> list[Sample] | None:
    """The pictures far from every class, the farthest first. None if there are too few to tell."""
    # What a picture shows tells an outlier better than its texture, which the head may prefer.
    views = views_of([rows], at_most(MOST_FITTED, len(pictures)))
    view = next(view for view in views if view.name == "object")
    labels = pictures.dataset.task.strata(pictures.dataset.labels)
    fold_of = fold_indices(labels, pictures.groups, pictures.digests, _FOLDS, 0)
    distances = np.zeros(len(pictures))
    # Outliers of one kind make each other familiar, so the second round learns without the farthest.
    for _ in range(2):
        usual = _is_usual(distances, labels)
        for fold in range(_FOLDS):
            inside, outside = np.flatnonzero(fold_of == fold), np.flatnonzero(usual & (fold_of != fold))
            if not len(inside) or not len(outside):
                return None
            fitted = outside[sample_for_familiarity(labels[outside], MOST_FITTED)]
            familiarity = familiarity_from_held_out(
                trained_on=view.of([rows], fitted),
                labels=labels[fitted],
                held_out=view.of([rows], inside[:FEWEST_HELD_OUT]),
            )
            if familiarity is None:
                return None
            for chunk in chunks(inside.tolist(), _CHUNK):
                # Its threshold is undone: it would flag a fixed share, even of a clean set.
                distances[chunk] = familiarity.unfamiliarity(view.of([rows], chunk)) * familiarity.threshold
    median = np.median(distances)
    deviation = 1.48 * np.median(np.abs(distances - median))  # A standard deviation, unmoved by misfits.
    limit = median + _MISFIT_DEVIATIONS * deviation
    return [pictures.dataset.samples[at] for at in np.argsort(-distances) if distances[at] > limit]


def _is_usual(distances: NDArray[np.float64], labels: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Class by class, or a rare class would be cut away whole and then seem strange."""
    limits = np.zeros(labels.max() + 1)
    for label in np.unique(labels):
        limits[label] = np.quantile(distances[labels == label], _USUAL_SHARE)
    return distances <= limits[labels]
