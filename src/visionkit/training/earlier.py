"""What follows from the model that is trained on from. A frozen one is added to, and any other is tuned further."""

from typing import Any

from visionkit.classifier.model import Classifier
from visionkit.data.dataset import ImageDataset
from visionkit.data.opening import require_trainable

KERNEL_HEAD = "kernel head"
"""How a frozen model's architecture ends."""


def is_frozen(model: Classifier) -> bool:
    return model.card.provider is None and model.card.architecture.endswith(KERNEL_HEAD)


def classes_after(earlier: Classifier | None, dataset: ImageDataset[Any]) -> list[str]:
    """Only a frozen model takes new classes. They come last, so that the others keep their numbers."""
    if earlier is None:
        return dataset.classes
    new = [name for name, count in dataset.class_counts.items() if count and name not in earlier.classes]
    return earlier.classes + new if is_frozen(earlier) else earlier.classes


def require_learnable(earlier: Classifier | None, dataset: ImageDataset[Any]) -> None:
    """A frozen model brings classes of its own, so a single labelled picture is enough to add."""
    if not (earlier and is_frozen(earlier) and dataset.labelled.any()):
        require_trainable(dataset)


def decoded_like(earlier: Classifier | None, dataset: ImageDataset[Any]) -> ImageDataset[Any]:
    """Pictures are decoded as the earlier model's were, unless they say how."""
    if earlier is None:
        return dataset
    dataset = dataset.with_decoding(dataset.decoding_over(earlier.card.decoding))
    dataset.loader = dataset.loader or earlier.loader
    return dataset
