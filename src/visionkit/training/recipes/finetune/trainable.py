"""The network to be trained: built by name, taken from the user, or restored from a saved model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from visionkit import transforms
from visionkit.classifier.inputs import transformed
from visionkit.classifier.model import Classifier
from visionkit.core.policy import POLICY
from visionkit.data.dataset import ImageDataset
from visionkit.errors import ImageError, ModelError, SettingsError
from visionkit.models.catalogue import TIMM, ModelSpec, create_model, look_up
from visionkit.models.tracing import load_arrays
from visionkit.models.weights import MOBILENET_WEIGHTS
from visionkit.plugins.hooks import PROJECT
from visionkit.shapes import size_within
from visionkit.training.context import FitContext
from visionkit.transforms import Preset

SMALL_NET = (PROJECT, "small-net")
_FROZEN_ON_A_CPU = 0.7
_LARGEST_OWN_SIDE, _LARGEST_SCRATCH_SIDE = 224, 64


@dataclass(frozen=True)
class TrainableModel:
    module: nn.Module
    architecture: str
    provider: str | None
    input_shape: tuple[int, int, int]
    preset: Preset | None
    """None where the dataset's own transform prepares the pictures."""
    pretrained: bool
    new_last_layer: bool
    layout: torch.memory_format


def make_trainable(context: FitContext, device: str) -> TrainableModel:
    settings, earlier = context.settings, context.earlier
    source = settings.model if isinstance(settings.model, nn.Module) else _known(context)
    known = source if isinstance(source, ModelSpec) else None
    if earlier and earlier.card.preset:
        base = earlier.card.preset
    else:
        base = known.preset if known else _own_size(context, _LARGEST_OWN_SIDE) + transforms.unit()
    preset = None if context.train.transform else context.completed(base)
    shape = preset.input_shape if preset else _shape_of_own_transform(context)
    pretrained = bool(known and known.pretrained and (settings.pretrained or earlier))
    if isinstance(source, ModelSpec):
        usual_freeze = _FROZEN_ON_A_CPU if pretrained and device == "cpu" else False
        module = create_model(
            source.full_name,
            num_classes=len(context.classes),
            input_shape=shape,
            pretrained=pretrained and not earlier,
            weights=None if earlier else settings.local_weights,
            freeze=usual_freeze if settings.freeze is None else settings.freeze,
        )
    elif settings.freeze or (settings.local_weights and not earlier):
        raise SettingsError("Freeze your own module with requires_grad_(False), and give weights= a model folder.")
    else:
        module = source
    if earlier:
        load_arrays(module, earlier.weights)
    _try_out(module.cpu(), shape, len(context.classes))
    name, provider = (known.name, known.provider) if known else (type(module).__name__, None)
    # Channels-last is faster, but breaks `view` in code that doesn't expect it, and gains nothing on MPS.
    channels_last = provider in (TIMM, PROJECT) and not device.startswith("mps")
    return TrainableModel(
        module=module,
        architecture=name,
        provider=provider,
        input_shape=shape,
        preset=preset,
        pretrained=pretrained,
        new_last_layer=pretrained and not earlier,
        layout=torch.channels_last if channels_last else torch.contiguous_format,
    )


def _known(context: FitContext) -> ModelSpec:
    model = context.settings.model
    if not isinstance(model, str | Classifier | None):
        raise SettingsError(f"model takes a name, an nn.Module or a Classifier, not a {type(model).__name__}.")
    if isinstance(model, str) or context.earlier is None:
        pretrained = context.settings.pretrained and not POLICY.is_tiny(context.usual_size)
        usual = MOBILENET_WEIGHTS.repository if pretrained else "small-net"
        known = look_up(model if isinstance(model, str) else usual)
        if (known.provider, known.name) != SMALL_NET:
            return known
        return replace(known, preset=_own_size(context, _LARGEST_SCRATCH_SIDE) + Preset(mean=(0.5,), std=(0.25,)))
    card = context.earlier.card
    if card.provider is None:
        raise ModelError(
            f"visionkit can't build {card.architecture} by name to train on. If it is your own module, pass it as "
            "model=, with the model's folder as weights=."
        )
    return look_up(f"{card.provider}:{card.architecture}")


def _own_size(context: FitContext, largest: int) -> Preset:
    return transforms.squash(size_within(context.usual_size, long_side=largest))


def _shape_of_own_transform(context: FitContext) -> tuple[int, int, int]:
    """Validation's transform is the one that prediction will use, so it must not be random."""
    dataset: ImageDataset[Any] = context.val or context.train
    for index in range(len(dataset)):
        try:
            image = dataset.read(index)
        except ImageError:
            continue
        first, *others = (transformed(image, dataset.transform) for _ in range(12))
        if not all(np.array_equal(first, other) for other in others):
            raise SettingsError(
                "Your transform is random, so it can't serve for validation and prediction. Split first, and give "
                "the validation set a plain one: fit(train, val.with_transform(plain))."
            )
        channels, height, width = first.shape
        return channels, height, width
    raise SettingsError(f"{dataset.origin} has no readable pictures.")


@torch.no_grad()
def _try_out(module: nn.Module, shape: tuple[int, int, int], classes: int) -> None:
    try:
        logits = module.eval()(torch.zeros(2, *shape))
    except (RuntimeError, ValueError, AssertionError) as error:
        raise ModelError(
            f"The network can't take pictures of {shape[0]} channels and {shape[1]}×{shape[2]} pixels ({error}). "
            "Give a preset that fits, such as preset=transforms.squash(64) + transforms.grey()."
        ) from error
    if getattr(logits, "shape", None) != (2, classes):
        found = tuple(logits.shape[1:]) if torch.is_tensor(logits) else type(logits).__name__
        raise ModelError(
            f"There are {classes} classes, so the network must give {classes} outputs, but it gives {found}."
        )
