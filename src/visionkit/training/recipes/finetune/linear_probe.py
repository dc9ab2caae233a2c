"""Before a pretrained network trains: fit its last layer, and test which augmentations leave the labels alone."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import nn

from visionkit.base.vectors import at_most
from visionkit.core.task import Task
from visionkit.data.reading import DecodedImages
from visionkit.training.recipes.finetune.split import Split

_MOST_PROBED = 5000
_MOST_TESTED = 1000
_PENALTY = 15


def fit_last_layer(task: Task, module: nn.Module, layer: nn.Linear, train: Split, weights: NDArray[Any]) -> bool:
    """Logistic regression on the features as they are, so that a random layer's errors don't spoil the rest."""
    sample = at_most(_MOST_PROBED, len(train))
    features, labels = (torch.from_numpy(train.answers(module, sample)[1]), torch.from_numpy(train.labels[sample]))
    if layer.weight.shape != (len(weights), features.shape[1]) or layer.bias is None:
        return False
    mean, deviation = features.mean(0), features.std(0)
    deviation += 0.1 * deviation.mean() + 1e-6
    features = (features - mean) / deviation
    matrix, bias = (torch.zeros(each.shape, requires_grad=True) for each in (layer.weight, layer.bias))
    weighed = task.label_weights(torch.from_numpy(weights), labels)
    solver = torch.optim.LBFGS([matrix, bias], max_iter=60, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        solver.zero_grad()
        losses = task.training_losses(F.linear(features, matrix, bias), labels)
        value = ((losses * weighed).sum() + _PENALTY * matrix.square().sum()) / len(labels)
        value.backward()
        return value

    solver.step(loss)
    with torch.no_grad():
        layer.weight.copy_(matrix / deviation)
        layer.bias.copy_(bias - matrix @ (mean / deviation))
    return True


def mirror_is_harmless(task: Task, module: nn.Module, plain: Split, mirrored: Split) -> bool:
    """Whether a network fitted on plain pictures still knows every class in the mirror."""
    sample = at_most(_MOST_TESTED, len(plain))

    def found(split: Split) -> NDArray[Any]:
        logits = split.answers(module, sample)[0]
        given, present = (task.targets(each, logits.shape[1]) for each in (task.decide(logits), plain.labels[sample]))
        return np.asarray((given * present).sum(axis=0))

    before, after = found(plain), found(mirrored)
    return bool(after.sum() >= 0.85 * before.sum() and (after >= 0.6 * before - 1).all())


def light_is_harmless(pictures: DecodedImages) -> bool:
    """Whether the labels explain little of the pictures' brightness and contrast."""
    sample, dataset = at_most(_MOST_TESTED, len(pictures)), pictures.dataset
    grey = np.array([pictures.pixels([index]).mean(axis=3) for index in sample]).reshape(len(sample), -1)
    light = np.column_stack([grey.mean(axis=1), grey.std(axis=1)])
    causes = np.column_stack([np.ones(len(sample)), dataset.task.targets(dataset.labels[sample], len(dataset.classes))])
    effects, _, rank, _ = np.linalg.lstsq(causes, light)
    unexplained = np.square(light - causes @ effects).sum(axis=0) / max(1, len(sample) - int(rank))
    return bool((unexplained >= 0.7 * light.var(axis=0)).all())
