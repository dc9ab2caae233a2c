"""The built-in backbones. Describing them needs no torch."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from visionkit import transforms
from visionkit.core.backbone import Backbone
from visionkit.models.weights import DINOV2_WEIGHTS, MOBILENET_WEIGHTS, SIGLIP_WEIGHTS
from visionkit.plugins.hooks import hookimpl

if TYPE_CHECKING:
    from torch import nn


def _mobilenet(weights: Path) -> nn.Module:
    from visionkit.backbones.mobilenet import MobileNetViews
    from visionkit.models.catalogue import create_timm

    return MobileNetViews(create_timm(MOBILENET_WEIGHTS.name, 0, (3, 224, 224), weights))


def _siglip(weights: Path) -> nn.Module:
    from visionkit.backbones.siglip import siglip

    return siglip(weights)


def _dinov2(weights: Path) -> nn.Module:
    from visionkit.backbones.transformer import TransformerViews
    from visionkit.models.catalogue import create_timm

    return TransformerViews(create_timm(DINOV2_WEIGHTS.name, 0, (3, 224, 224), weights))


MOBILENET = Backbone(
    name="mobilenet",
    build=_mobilenet,
    preset=transforms.squash(224) + transforms.imagenet(),
    description="MobileNetV3-large: 22 MB, and the quickest by far",
    weights=MOBILENET_WEIGHTS,
    stride=1,
)
SIGLIP = Backbone(
    name="siglip",
    build=_siglip,
    preset=transforms.squash(224) + transforms.Preset(mean=(0.5,), std=(0.5,)),
    description="SigLIP B/16: 372 MB, and the most accurate on new scenes",
    weights=SIGLIP_WEIGHTS,
    stride=16,
)
DINOV2 = Backbone(
    name="dinov2",
    build=_dinov2,
    preset=transforms.squash(224) + transforms.imagenet(),
    description="DINOv2-small: 88 MB, and good at fine details",
    weights=DINOV2_WEIGHTS,
    stride=14,
)


@hookimpl
def visionkit_backbones() -> list[Backbone]:
    return [MOBILENET, SIGLIP, DINOV2]
