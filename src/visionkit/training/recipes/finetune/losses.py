"""Losses and weights in the shape of the labels: one for each picture, or for each tag of each picture."""

import torch
import torch.nn.functional as F
from torch import Tensor

from visionkit.core.task import Task


def cross_entropies(task: Task, logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    rows = labels.reshape(-1, *(1 for _ in labels.shape[1:]))
    return task.training_losses(logits.reshape(len(rows), -1), rows, smoothing).view(labels.shape)


def squared_errors(logits: Tensor, labels: Tensor) -> Tensor:
    if labels.shape == logits.shape:
        return (logits.sigmoid() - labels).square()
    return (logits.softmax(1) - F.one_hot(labels, logits.shape[1])).square().mean(1)


def label_weights(class_weights: Tensor, labels: Tensor) -> Tensor:
    """A tag's weight counts only where the picture has it."""
    return torch.where(labels > 0, class_weights, 1) if labels.ndim > 1 else class_weights[labels]


def as_targets(labels: Tensor) -> Tensor:
    """As a `DataLoader` gives them, and torch's losses take them: class indices, or float rows of 0 and 1."""
    return labels.float() if labels.ndim > 1 else labels
