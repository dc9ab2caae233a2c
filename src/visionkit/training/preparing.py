"""Get a network and its pictures ready for the loop."""

import math
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray
from torch import nn

from visionkit import transforms
from visionkit.data.reading import Pictures, read_pictures
from visionkit.models.catalogue import TIMM
from visionkit.models.cutting import cut_after_frozen
from visionkit.training.balancing import class_weights
from visionkit.training.feeds import FrozenFront, OwnTransformFeed, PixelFeed, always_mirrored
from visionkit.training.job import Job
from visionkit.training.probing import fit_last_layer, light_is_harmless, mirror_is_harmless
from visionkit.training.side import Side
from visionkit.training.subject import Subject
from visionkit.transforms import Preset

_FULL_VARIATION_UP_TO = 1500


@dataclass(frozen=True)
class Ready:
    fitted: Pictures
    held: Pictures
    preset: Preset | None
    trained: nn.Module
    """The network, or the part that follows its frozen layers where those run apart."""
    train: Side
    val: Side
    probed: bool


def get_ready(job: Job, subject: Subject, device: str) -> Ready:
    fitted, held = job.held_out(*job.read(subject.preset))
    if subject.preset is None:
        train, val = (
            Side(OwnTransformFeed(each, subject.input_shape, device), job.labels(each), device, job.team)
            for each in (fitted, held)
        )
        return Ready(fitted, held, None, subject.module, train, val, _probe(job, subject, subject.module, train))
    preset = subject.preset
    if preset.random_crop and job.val is None:
        held = read_pictures(held.dataset, preset.plain(), job.team)
    may_vary = preset.leaves_variation_open and job.settings.optimizer is None
    if may_vary and job.settings.model is None and not (subject.pretrained or job.earlier):
        preset += _variation_from_scratch(fitted, job.labels(fitted))
    front, trained = _cut(job, subject, PixelFeed(fitted, preset, device, subject.layout))

    def side(pictures: Pictures, preset: Preset) -> Side:
        pixels = PixelFeed(pictures, preset, device, subject.layout)
        return Side(front.feed(pixels) if front else pixels, job.labels(pictures), device, job.team)

    train = side(fitted, preset)
    probed = _probe(job, subject, trained, train)
    if probed and may_vary:
        mirroring = side(fitted, preset + transforms.mirror())
        harmless = mirror_is_harmless(trained, train, replace(mirroring, feed=always_mirrored(mirroring.feed)))
        train, preset = mirroring if harmless else train, preset + Preset(mirror=harmless)
    return Ready(fitted, held, preset, trained, train, side(held, preset.plain()), probed)


def _variation_from_scratch(pictures: Pictures, labels: NDArray[Any]) -> Preset:
    """The preset for digits, and less of it for a large set, which has variety of its own."""
    strength = min(1.0, math.sqrt(_FULL_VARIATION_UP_TO / len(pictures)))
    amounts = {name: round(value * strength, 3) for name, value in transforms.digits().to_dict().items() if value}
    return Preset(**amounts) + Preset(mirror=False, light=None if light_is_harmless(pictures, labels) else 0)


def _cut(job: Job, subject: Subject, pixels: PixelFeed) -> tuple[FrozenFront | None, nn.Module]:
    """Running the frozen layers apart pays on a CPU."""
    frozen = any(not parameter.requires_grad for parameter in subject.module.parameters())
    if frozen and subject.provider == TIMM and pixels.device == "cpu" and (parts := cut_after_frozen(subject.module)):
        return FrozenFront(parts[0], pixels, job.team), parts[1]
    return None, subject.module


def _probe(job: Job, subject: Subject, trained: nn.Module, train: Side) -> bool:
    """Someone who names an optimiser wants to see it do all the learning."""
    layers = [layer for layer in subject.module.modules() if isinstance(layer, nn.Linear)]
    if not (subject.new_last_layer and job.settings.optimizer is None and layers):
        return False
    return fit_last_layer(trained, layers[-1], train, class_weights(job.settings.balance, job.classes, train.labels))
