"""What a user can set. Settings are checked when they are made, long before training starts."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from visionkit import transforms
from visionkit.base.files import StrPath
from visionkit.base.text import did_you_mean
from visionkit.core.backbone import Backbone
from visionkit.errors import SettingsError
from visionkit.training.callbacks import Callback, EarlyStopping, Plateau
from visionkit.transforms import Preset

if TYPE_CHECKING:
    from torch import Tensor, nn
    from torch.optim import Optimizer

    from visionkit.classifier.model import Classifier

_CHOICES = {
    "quality": ("fast", "balanced", "best"),
    "optimizer": ("sgd", "adam", "adamw"),
    "loss": ("cross_entropy", "squared_error"),
    "schedule": ("cosine", "constant", "plateau"),
    "balance": ("weights", "oversample"),
}
# Setting any of these asks for a network that is trained step by step.
_OF_THE_LOOP = (
    *("model", "epochs", "steps", "batch_size", "optimizer", "learning_rate", "momentum", "weight_decay"),
    *("loss", "schedule", "early_stopping", "freeze", "callbacks", "keep_checkpoints"),
)
_MAY_CHANGE_ON_RESUMING = (
    "out",
    "time_limit",
    "resume",
    "overwrite",
    "quiet",
    "callbacks",
    "keep_checkpoints",
    "device",
)


@dataclass(frozen=True, kw_only=True)
class Settings:
    model: str | nn.Module | Classifier | None = None
    backbone: str | Backbone | Sequence[str | Backbone] | None = None
    weights: Literal["pretrained"] | StrPath | bool | None = "pretrained"
    freeze: bool | float | None = None
    preset: Preset | str | None = None
    quality: Literal["fast", "balanced", "best"] = "balanced"
    time_limit: float | None = None
    epochs: int | None = None
    steps: int | None = None
    batch_size: int | None = None
    optimizer: Literal["sgd", "adam", "adamw"] | Optimizer | Callable[[Iterator[nn.Parameter]], Optimizer] | None = None
    learning_rate: float | None = None
    momentum: float | None = None
    weight_decay: float | None = None
    loss: Literal["cross_entropy", "squared_error"] | Callable[[Tensor, Tensor], Tensor] | None = None
    schedule: Literal["cosine", "constant", "plateau"] | Plateau | None = None
    early_stopping: EarlyStopping | None = None
    balance: Literal["weights", "oversample"] | Mapping[str, int] | None = None
    validation: float | int | None = None
    callbacks: Sequence[Callback] = ()
    seed: int = 0
    device: str | None = None
    out: StrPath | None = None
    keep_checkpoints: int = 0
    resume: bool = False
    overwrite: bool = False
    quiet: bool = False

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if isinstance(value := getattr(self, name), str) and value not in choices:
                near = did_you_mean(value.lower(), choices)
                raise SettingsError(f"{name} can be {', '.join(choices)}, but not {value!r}.{near}")
        for name, least in {"epochs": 1, "steps": 1, "batch_size": 1, "seed": 0, "keep_checkpoints": 0}.items():
            if (value := getattr(self, name)) is not None and not (hasattr(value, "__index__") and value >= least):
                raise SettingsError(f"{name} must be a whole number from {least}, not {value!r}.")
        for name in ("time_limit", "learning_rate"):
            if (value := getattr(self, name)) is not None and not 0 < value < float("inf"):
                raise SettingsError(f"{name} must be above 0, not {value!r}.")
        for name in ("momentum", "weight_decay", "validation"):
            if (value := getattr(self, name)) is not None and not value >= 0:
                raise SettingsError(f"{name} must be 0 or more, not {value!r}.")
        if not isinstance(self.preset, Preset | str | None):
            raise SettingsError(
                "preset takes what visionkit.transforms makes. Give a transform of your own to open_dataset."
            )
        if not isinstance(self.early_stopping, EarlyStopping | None):
            raise SettingsError("Write early stopping as early_stopping=visionkit.EarlyStopping(patience=5).")
        if not all(isinstance(callback, Callback) for callback in self.callbacks):
            raise SettingsError("Each callback must be an instance of a subclass of visionkit.Callback.")
        self.chosen_preset  # noqa: B018 (a preset that can't be read fails now)
        self._check_combinations()

    def _check_combinations(self) -> None:
        if self.epochs and self.steps:
            raise SettingsError("Give the length in epochs or in steps, not both.")
        if self.momentum is not None and self.optimizer != "sgd":
            raise SettingsError("momentum goes with optimizer='sgd'.")
        own_optimizer = not isinstance(self.optimizer, str | None)
        if own_optimizer and (self.learning_rate or self.weight_decay is not None):
            raise SettingsError("Your own optimizer has its own learning_rate and weight_decay: set them there.")
        if self.out is None and (self.resume or self.keep_checkpoints):
            raise SettingsError("Checkpoints need a folder: pass out=.")

    @property
    def automatic(self) -> bool:
        """Whether the choice of network and of how to fit it is left to visionkit."""
        defaults = {field.name: field.default for field in fields(self)}
        untouched = all(getattr(self, name) is defaults[name] or getattr(self, name) == [] for name in _OF_THE_LOOP)
        preset = self.chosen_preset
        return untouched and not (preset and preset.augments)

    @property
    def chosen_preset(self) -> Preset | None:
        return transforms.parse(self.preset) if isinstance(self.preset, str) else self.preset

    @property
    def pretrained(self) -> bool:
        return self.weights not in (None, False, "none")

    @property
    def local_weights(self) -> Path | None:
        weights = self.weights
        return (
            Path(weights) if isinstance(weights, str | os.PathLike) and weights not in ("pretrained", "none") else None
        )

    @property
    def plateau(self) -> Plateau | None:
        if isinstance(self.schedule, Plateau):
            return self.schedule
        return Plateau() if self.schedule == "plateau" else None

    def described(self) -> dict[str, str]:
        """The settings that shape the model, as text that is the same from one process to the next."""
        return {
            field.name: _described(getattr(self, field.name))
            for field in fields(self)
            if field.name not in _MAY_CHANGE_ON_RESUMING
        }


def _described(value: Any) -> str:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, str | int | float | Mapping | Preset | Plateau | EarlyStopping | None):
        return repr(value)
    # Of the user's code only the name can be compared, and of an optimiser its settings.
    return f"{getattr(value, '__qualname__', type(value).__qualname__)} {getattr(value, 'defaults', '')}".strip()
