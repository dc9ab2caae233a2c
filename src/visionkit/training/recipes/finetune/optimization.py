"""The settings of one training, with every gap filled: length, batches, loss, optimiser and schedule."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from visionkit.errors import SettingsError
from visionkit.metrics.history import History
from visionkit.training.context import FitContext
from visionkit.training.recipes.finetune.batches import Indices
from visionkit.training.recipes.finetune.trainable import SMALL_NET, TrainableModel
from visionkit.training.settings import USUAL_DECAY, USUAL_MOMENTUM, Settings

_WARM_UP = 0.15
_SMOOTHING = 0.1
_MOST_DECAY = 1.2
# Rate × decay × steps, which sets how much of its early steps a network forgets.
_FORGETTING = 6
_EFFORT = {"fast": 0.4, "balanced": 1.0, "best": 2.5}


def is_plain(settings: Settings) -> bool:
    """Whether the loop is the textbook's, with nothing added to what the user asked for."""
    return settings.plain or isinstance(settings.model, nn.Module)


def is_default_from_scratch(context: FitContext, trainable: TrainableModel) -> bool:
    """Whether this is a new `small-net`, for which augmentation and weight decay were measured."""
    return (trainable.provider, trainable.architecture) == SMALL_NET and not context.earlier


class Optimization:
    """The defaults are those of `planned_for`, the device that the run began on."""

    def __init__(
        self, context: FitContext, trainable: TrainableModel, labels: NDArray[Any], device: str, planned_for: str
    ) -> None:
        module, pretrained = trainable.module, trainable.pretrained
        self.scaler = torch.GradScaler(enabled=device.startswith("cuda"))
        self._settings = settings = context.settings
        self._strata, self._task = context.task.strata(labels), context.task
        by_weight = settings.balance == "weights"
        weights = context.task.class_weights("weights" if by_weight else None, context.classes, labels)
        self._weights = torch.from_numpy(weights).to(device)
        self._counts = context.task.target_counts(None if by_weight else settings.balance, context.classes, labels)
        pictures = int(self._counts.sum())
        size = settings.batch_size or max(2 * context.processes.size, _batch_size(pictures, planned_for))
        if context.processes.size > 1 and min(size, pictures) < 2 * context.processes.size:
            raise SettingsError(
                f"The processes share each batch, so it needs {2 * context.processes.size} pictures, two for each."
            )
        # Batch norm can't train on one picture, so too short a last batch joins the one before.
        self._cuts = [
            cut for cut in range(size, pictures, size) if pictures - cut >= min(size, 2 * context.processes.size)
        ]
        self.steps_per_epoch = len(self._cuts) + 1
        epochs = settings.epochs or math.ceil(_EFFORT[settings.quality] * _epochs(pictures, planned_for, pretrained))
        self.steps = settings.steps or epochs * self.steps_per_epoch
        ours_from_scratch = is_default_from_scratch(context, trainable) and not settings.plain
        self.optimizer = self._optimizer(module, _rate(module, pretrained), ours_from_scratch)
        self._first_rates = [
            float(group.setdefault("initial_lr", group["lr"])) for group in self.optimizer.param_groups
        ]

    def batches(self, epoch: int, steps_done: int) -> Iterator[Indices]:
        order = epoch_order(self._strata, self._counts, np.random.default_rng([self._settings.seed, epoch]))
        yield from np.split(order, self._cuts)[: self.steps - steps_done]

    def loss(self, logits: Tensor, labels: Tensor, *, training: bool) -> Tensor:
        chosen = self._settings.loss
        if callable(chosen):
            return chosen(logits, self._task.torch_targets(labels))
        if chosen == "squared_error":
            losses = self._task.squared_errors(logits, labels)
        else:
            smoothing = _SMOOTHING if training and not is_plain(self._settings) else 0.0
            losses = self._task.training_losses(logits, labels, smoothing)
        return (losses * self._task.label_weights(self._weights, labels)).mean() if training else losses.mean()

    def set_rate(self, progress: float, history: History) -> float:
        """Set the rate for a step that is `progress` (0 to 1) of the way through, and return it."""
        plateau, factor = self._settings.plateau, 1.0
        if self._settings.schedule in (None, "cosine"):
            decay = max(0.0, progress - _WARM_UP) / (1 - _WARM_UP)
            factor = min(1.0, progress / _WARM_UP) * (1 + math.cos(math.pi * decay)) / 2
        for group, first in zip(self.optimizer.param_groups, self._first_rates, strict=True):
            group["lr"] = plateau.rate(first, history) if plateau else first * factor
        return float(self.optimizer.param_groups[0]["lr"])

    def _optimizer(self, module: nn.Module, usual_rate: float, ours_from_scratch: bool) -> torch.optim.Optimizer:
        settings, chosen = self._settings, self._settings.optimizer
        trainable = [parameter for parameter in module.parameters() if parameter.requires_grad]
        if not trainable:
            raise SettingsError("The network has nothing to train: every parameter is frozen.")
        if isinstance(chosen, torch.optim.Optimizer):
            if not {each for group in chosen.param_groups for each in group["params"]} & set(trainable):
                raise SettingsError("Your optimizer holds another module's parameters. Pass that module as model=.")
            return chosen
        if callable(chosen):
            return chosen(iter(trainable))
        decay = settings.weight_decay
        if chosen == "sgd":
            momentum = USUAL_MOMENTUM if settings.momentum is None else settings.momentum
            rate = settings.learning_rate or 10 * usual_rate
            # If the scaler skips the first step, fused SGD leaves its momentum uninitialised.
            fused = not self.scaler.is_enabled()
            return torch.optim.SGD(trainable, rate, momentum, weight_decay=decay or 0, fused=fused)
        if chosen == "adam":
            return torch.optim.Adam(trainable, settings.learning_rate or 1e-3, weight_decay=decay or 0, fused=True)
        rate = settings.learning_rate or usual_rate
        if decay is None:
            decay = min(_MOST_DECAY, _FORGETTING / (rate * self.steps)) if ours_from_scratch else USUAL_DECAY
        return torch.optim.AdamW(trainable, rate, weight_decay=decay, fused=True)


def epoch_order(strata: NDArray[Any], counts: NDArray[Any], rng: np.random.Generator) -> NDArray[np.intp]:
    """An epoch's pictures, shuffled, with `counts` of each stratum. None repeats before all have come."""
    drawn = [np.resize(rng.permutation(np.flatnonzero(strata == each)), count) for each, count in enumerate(counts)]
    return rng.permutation(np.concatenate(drawn))


def _batch_size(pictures: int, device: str) -> int:
    return 16 if pictures < 300 else 32 if pictures < 10_000 else 64 if device == "cpu" else 128


def _epochs(pictures: int, device: str, pretrained: bool) -> float:
    if pretrained:
        return 4 if device == "cpu" else 10
    # Larger sets need more steps, but far fewer passes.
    return min(100.0, 45 * (1000 / pictures) ** 0.3)


def _rate(module: nn.Module, pretrained: bool) -> float:
    """AdamW's peak rate. Batch norm makes a network bear a higher one; a pretrained transformer bears least."""
    batch_norm = any(isinstance(layer, nn.BatchNorm2d) for layer in module.modules())
    if not pretrained:
        return 5e-3 if batch_norm else 2e-3
    if sum(parameter.requires_grad for parameter in module.parameters()) <= 2:
        return 1e-3
    return 7e-4 if batch_norm else 2e-5
