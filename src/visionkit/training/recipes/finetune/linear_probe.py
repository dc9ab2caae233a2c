"""Before a pretrained network trains: fit its last layer, and test which augmentations leave the labels alone."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import nn

from visionkit.base.vectors import at_most
from visionkit.data.reading import DecodedImages
from visionkit.training.recipes.finetune.split import Split

_MOST_PROBED = 5000
_MOST_TESTED = 1000
_PENALTY = 15


def fit_last_layer(module: nn.Module, layer: nn.Linear, train: Split, weights: NDArray[Any]) -> bool:
    """Logistic regression on the features as they are, so that a random layer's errors don't spoil the rest."""
    sample = at_most(_MOST_PROBED, len(train))
    features, labels = (torch.from_numpy(train.answers(module, sample)[1]), torch.from_numpy(train.labels[sample]))
    if layer.weight.shape != (len(weights), features.shape[1]) or layer.bias is None:
        return False
    mean, deviation = features.mean(0), features.std(0)
    deviation += 0.1 * deviation.mean() + 1e-6
    features = (features - mean) / deviation
    matrix, bias = (torch.zeros(each.shape, requires_grad=True) for each in (layer.weight, layer.bias))
    solver = torch.optim.LBFGS([matrix, bias], max_iter=60, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        solver.zero_grad()
        value = F.cross_entropy(F.linear(features, matrix, bias), labels, torch.from_numpy(weights))
        value = value + _PENALTY / len(labels) * matrix.square().sum()
        value.backward()
        return value

    solver.step(loss)
    with torch.no_grad():
        layer.weight.copy_(matrix / deviation)
        layer.bias.copy_(bias - matrix @ (mean / deviation))
    return True


def mirror_is_harmless(module: nn.Module, plain: Split, mirrored: Split) -> bool:
    """Whether a network fitted on plain pictures still knows every class in the mirror."""
    sample = at_most(_MOST_TESTED, len(plain))
    labels = plain.labels[sample]
    before, after = (
        np.bincount(labels, split.answers(module, sample)[0].argmax(axis=1) == labels) for split in (plain, mirrored)
    )
    return bool(after.sum() >= 0.85 * before.sum() and (after >= 0.6 * before - 1).all())


def light_is_harmless(pictures: DecodedImages, labels: NDArray[Any]) -> bool:
    """Whether the class explains little of the pictures' brightness and contrast."""
    sample = at_most(_MOST_TESTED, len(pictures))
    grey = np.array([pictures.pixels([index]).mean(axis=3) for index in sample]).reshape(len(sample), -1)
    labels, sizes = labels[sample], np.bincount(labels[sample])
    for values in (grey.mean(axis=1), grey.std(axis=1)):
        within = np.square(values - (np.bincount(labels, values) / sizes.clip(1))[labels]).sum()
        if within / max(1, len(values) - np.count_nonzero(sizes)) < 0.7 * values.var():
            return False
    return True
