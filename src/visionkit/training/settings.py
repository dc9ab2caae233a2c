"""What a user can set. Settings are checked when they are made, long before training starts."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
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

USUAL_DECAY, USUAL_MOMENTUM = 0.05, 0.9

_CHOICES = {
    "quality": ("fast", "balanced", "best"),
    "optimizer": ("sgd", "adam", "adamw"),
    "loss": ("cross_entropy", "squared_error"),
    "schedule": ("cosine", "constant", "plateau"),
    "balance": ("weights", "oversample"),
}
_OTHER_FORMS: dict[str, Callable[[Any], bool]] = {
    "quality": lambda value: False,
    "optimizer": lambda value: value is None or callable(value) or hasattr(value, "param_groups"),
    "loss": lambda value: value is None or callable(value),
    "schedule": lambda value: isinstance(value, Plateau | None),
    "balance": lambda value: isinstance(value, Mapping | None),
}
_RANGES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    **dict.fromkeys(("time_limit", "learning_rate"), ("above 0", lambda value: 0 < value < math.inf)),
    **dict.fromkeys(("momentum", "weight_decay"), ("0 or more", lambda value: 0 <= value < math.inf)),
    "freeze": ("True, False, or a share from 0 to 1", lambda value: 0 <= value <= 1),
    "validation": (
        "a share from 0 to below 1, or a whole number",
        lambda value: value >= 0 and (value < 1 or hasattr(value, "__index__")),
    ),
}
_DEVICE = re.compile(r"auto|cpu|(cuda|mps)(:[0-9]+)?")
# Described values that mean the same as another.
_SAME_AS = {
    ("optimizer", "'adamw'"): "None",
    ("schedule", "'cosine'"): "None",
    ("loss", "'cross_entropy'"): "None",
    ("momentum", repr(USUAL_MOMENTUM)): "None",
    ("weights", "True"): "'pretrained'",
    ("weights", "False"): "None",
    ("weights", "'none'"): "None",
}
# Setting any of these, to other than its default, asks for a network that is trained step by step.
_OF_THE_LOOP = (
    *("model", "epochs", "steps", "batch_size", "optimizer", "learning_rate", "momentum", "weight_decay"),
    *("loss", "schedule", "early_stopping", "freeze", "plain"),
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
    plain: bool = False
    balance: Literal["weights", "oversample"] | Mapping[str, int] | None = None
    recall: Mapping[str, float] | None = None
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
        self._check_values()
        self._check_combinations()

    def _check_values(self) -> None:
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            if value not in choices if isinstance(value, str) else not _OTHER_FORMS[name](value):
                near = did_you_mean(str(value).lower(), choices)
                raise SettingsError(f"{name} can be {', '.join(choices)}, but not {value!r}.{near}")
        for name, least in {"epochs": 1, "steps": 1, "batch_size": 1, "seed": 0, "keep_checkpoints": 0}.items():
            if (value := getattr(self, name)) is not None and not (hasattr(value, "__index__") and value >= least):
                raise SettingsError(f"{name} must be a whole number from {least}, not {value!r}.")
        for name, (wanted, holds) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not (isinstance(value, Real) and holds(value)):
                raise SettingsError(f"{name} must be {wanted}, not {value!r}.")
        shares = self.recall.values() if isinstance(self.recall, Mapping) else [None]
        if self.recall is not None and not all(isinstance(each, Real) and 0 < each <= 1 for each in shares):
            raise SettingsError(
                f"recall takes shares up to 1 by class, such as {{'defect': 0.95}}, not {self.recall!r}."
            )
        if self.device is not None and not _DEVICE.fullmatch(str(self.device)):
            raise SettingsError(f"device can be cpu, cuda, cuda:1 and so on, or mps, but not {self.device!r}.")
        if not isinstance(self.weights, str | os.PathLike | bool | None):
            raise SettingsError(f"weights takes 'pretrained', None or a path, not a {type(self.weights).__name__}.")
        if not isinstance(self.preset, Preset | str | None):
            raise SettingsError(
                "preset takes what visionkit.transforms makes. Give a transform of your own to open_dataset."
            )
        if not isinstance(self.early_stopping, EarlyStopping | None):
            raise SettingsError("Write early stopping as early_stopping=visionkit.EarlyStopping(patience=5).")
        if not (isinstance(self.callbacks, Sequence) and all(isinstance(each, Callback) for each in self.callbacks)):
            raise SettingsError("callbacks is a list. Each must be an instance of a subclass of visionkit.Callback.")
        if self.backbone is not None and not self.backbones:
            raise SettingsError("backbone is an empty list. Name a backbone, or leave it out.")
        if not all(isinstance(each, str | Backbone) for each in self.backbones):
            raise SettingsError("backbone takes a name, a visionkit.Backbone, or a list of them.")

    def _check_combinations(self) -> None:
        if self.epochs and self.steps:
            raise SettingsError("Give the length in epochs or in steps, not both.")
        if (self.epochs or self.steps) and self.quality != "balanced":
            raise SettingsError(
                f"quality={self.quality!r} would have no effect: it chooses the length of training, and epochs or "
                "steps sets that. Leave one out."
            )
        if self.recall and self.validation == 0:
            raise SettingsError("recall is met on held-out pictures, so it doesn't go with validation=0.")
        if self.momentum is not None and self.optimizer != "sgd":
            raise SettingsError("momentum goes with optimizer='sgd'.")
        own_optimizer = not isinstance(self.optimizer, str | None)
        if own_optimizer and (self.learning_rate or self.weight_decay is not None):
            raise SettingsError("Your own optimizer has its own learning_rate and weight_decay: set them there.")
        if self.balance == "weights" and callable(self.loss):
            raise SettingsError("balance='weights' can't reach into your own loss. Use balance='oversample'.")
        if self.out is None and (self.resume or self.keep_checkpoints or self.overwrite):
            raise SettingsError("resume, overwrite and keep_checkpoints need a folder: pass out=.")
        if (asked := self.asking_for_the_loop() + ["weights"] * (not self.pretrained)) and self.backbones:
            raise SettingsError(
                f"A backbone stays frozen, with its pretrained weights and no augmentation, so it doesn't go with "
                f"this {' and '.join(asked)}. To train the network step by step, name it as model= (--model)."
            )

    def asking_for_the_loop(self) -> list[str]:
        described, usual, preset = _without_defaults(self.described()), _usual(), self.chosen_preset
        asked = [name for name in _OF_THE_LOOP if described[name] != usual[name]]
        return asked + ["preset"] * bool(preset and preset.augments)

    @property
    def automatic(self) -> bool:
        """Whether the choice of network and of how to fit it is left to visionkit."""
        return not self.asking_for_the_loop()

    @property
    def backbones(self) -> list[str | Backbone]:
        """`backbone` as a list."""
        if isinstance(self.backbone, Sequence) and not isinstance(self.backbone, str):
            return list(self.backbone)
        return [] if self.backbone is None else [self.backbone]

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
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        values["backbone"] = " + ".join(each if isinstance(each, str) else each.name for each in self.backbones) or None
        return {name: _described(value) for name, value in values.items() if name not in _MAY_CHANGE_ON_RESUMING}


def differences(described: Mapping[str, str], settings: Settings) -> list[str]:
    """How the settings differ from those described earlier. Spelling out a default is no difference."""
    before, now = {**_usual(), **described}, settings.described()
    old, new = _without_defaults(before), _without_defaults(now)
    return [f"{name} was {before[name]} and is now {now[name]}" for name in now if old[name] != new[name]]


def _usual() -> dict[str, str]:
    return {field.name: _described(field.default) for field in fields(Settings)}


def _without_defaults(described: Mapping[str, str]) -> dict[str, str]:
    """The description, as it would be if no default had been spelled out."""
    same = dict(_SAME_AS)
    if described["optimizer"] in ("None", "'adamw'"):
        same["weight_decay", repr(USUAL_DECAY)] = "None"
    if (described["epochs"], described["steps"]) != ("None", "None"):  # Runs that gave a quality too can resume.
        same["quality", described["quality"]] = "'balanced'"
    return {name: same.get((name, text), text) for name, text in described.items()}


def _described(value: Any) -> str:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, str | int | float | Mapping | Preset | Plateau | EarlyStopping | None):
        return repr(value)
    # Of the user's code only the name can be compared, and of an optimiser its settings.
    return f"{getattr(value, '__qualname__', type(value).__qualname__)} {getattr(value, 'defaults', '')}".strip()
